# CBCTCorrespondenceTest and the panel's tests.
slicer_add_python_test(SCRIPT desktop/run.py TESTNAME_PREFIX CBCTCorrespondence_)

# All of the built module's folder is packaged, so what the tests install and compile must go elsewhere.
set_tests_properties(py_CBCTCorrespondence_run PROPERTIES ENVIRONMENT
  "CBCT_CORRESPONDENCE_PACKAGES=${CMAKE_CURRENT_BINARY_DIR}/packages;NUMBA_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernels"
  )
