# Built by pip, through pyproject.toml. The package's folder is also the prefix of the library and the command.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI slows each call, so it takes effect only with wheel.py-api, which ./dev wheel sets, and from Python 3.12 on.
# nanobind names its library after the outcome.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS
                    core/array.cc core/fused.cc core/handle.cc core/module.cc core/moe.cc)
get_directory_property(nanobind_library BUILDSYSTEM_TARGETS)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(_core PRIVATE weft)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
# An RPATH, since a RUNPATH would hide the interpreter's own. In a conda environment that would load the system's
# older libstdc++, and a later `import torch` would fail.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
# A wheel holds no links, so each of the library's names would be a copy.
set_target_properties(weft PROPERTIES VERSION 0)

install(TARGETS _core DESTINATION .)
install(FILES ${PROJECT_SOURCE_DIR}/scripts/packages.tsv DESTINATION .)
# The PyTorch backend is compiled later, against whichever PyTorch is installed then.
install(DIRECTORY ../torch/ DESTINATION torch/src FILES_MATCHING PATTERN *.cc PATTERN *.h)
