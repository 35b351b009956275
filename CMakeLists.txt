cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(CBCTCorrespondence)

# The catalog needs addresses, and the project has no public home yet. Set these two when it has.
set(CBCTCorrespondence_HOMEPAGE "file://${CMAKE_CURRENT_SOURCE_DIR}/README.md" CACHE STRING "The extension's web page")
set(CBCTCorrespondence_FILES_URL "file://${CMAKE_CURRENT_SOURCE_DIR}" CACHE STRING "Where this repository's raw files are")

set(EXTENSION_HOMEPAGE "${CBCTCorrespondence_HOMEPAGE}")
set(EXTENSION_CONTRIBUTORS "The CBCT Correspondence contributors")
set(EXTENSION_DESCRIPTION "Carries segments and landmarks from one cone-beam CT to another, and says how far each can be trusted. Research software, not a medical device.")
set(EXTENSION_ICONURL "${CBCTCorrespondence_FILES_URL}/Resources/CBCTCorrespondence.png")
set(EXTENSION_SCREENSHOTURLS "${CBCTCorrespondence_FILES_URL}/Resources/Screenshots/review.png")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(CBCTCorrespondence)
if(BUILD_TESTING)
  add_subdirectory(Testing)
endif()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
