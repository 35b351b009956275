"""Reading and writing users' files. Nothing here needs numba, and every refusal is an InputError naming the file."""
