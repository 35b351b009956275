"""What runs in the worker process. A job is a function here whose first parameter takes its progress."""
