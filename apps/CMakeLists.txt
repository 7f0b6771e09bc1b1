find_package(tomlplusplus 3 REQUIRED)
find_package(PNG 1.6 REQUIRED)
find_path(TURBOJPEG_INCLUDE_DIR turbojpeg.h REQUIRED)
find_library(TURBOJPEG_LIBRARY turbojpeg REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
set(BLA_VENDOR OpenBLAS)
find_package(BLAS REQUIRED)

# All of the program but main(), so that tests can link it. It sees only the public headers.
add_library(gossip_app_host OBJECT
  commands/command_line.cpp commands/commands.cpp commands/consensus.cpp commands/doctor.cpp
  commands/graph.cpp commands/job.cpp commands/launch.cpp commands/report.cpp commands/sweep.cpp
  commands/train.cpp
  compat/choco.cpp compat/compat.cpp compat/old_flags.cpp compat/sgp.cpp compat/unused_folder.cpp
  data/cifar.cpp data/corpus.cpp data/csv.cpp data/csv_label_column.cpp data/csv_layout.cpp
  data/csv_records.cpp data/dataset.cpp data/feeder.cpp
  data/folder.cpp data/idx_file.cpp data/idx_folder.cpp data/image_codecs.cpp data/image_crops.cpp
  data/image_folders.cpp data/known_data.cpp data/label_book.cpp data/libsvm.cpp data/lines.cpp
  data/npy_data.cpp data/npy_file.cpp data/source.cpp data/synthetic.cpp
  data/text_bytes.cpp data/token_file.cpp data/tokens.cpp unicode.cpp
  models/catalogue.cpp models/cpu_mlp.cpp models/deep_tasks.cpp models/gpt_task.cpp
  models/initial_weights.cpp
  models/mirrored_model.cpp models/mlp.cpp models/model.cpp models/quadratic.cpp
  models/sparse_logistic.cpp
  report/figures.cpp report/latex.cpp report/methods.cpp report/run_results.cpp report/table.cpp
  report/table_formats.cpp
  sweep/identity.cpp sweep/local_runner.cpp sweep/plan.cpp sweep/slurm_runner.cpp sweep/standing.cpp
  sweep/sweep_file.cpp
  system/files.cpp system/folder_lock.cpp system/host_file.cpp system/process.cpp system/slurm.cpp
  system/mapped_file.cpp system/starter.cpp system/stop_signals.cpp
  training/checkpoint_schedule.cpp training/cluster_model.cpp training/config_file.cpp
  training/course.cpp training/divergence.cpp training/drift.cpp training/interval.cpp
  training/evaluation.cpp training/keeper.cpp training/learner.cpp
  training/lr_schedule.cpp training/material.cpp training/outcome.cpp training/sgp_log.cpp
  training/parameter_trace.cpp training/partition.cpp training/progress.cpp
  training/recorder.cpp training/run_folder.cpp training/sampler.cpp training/setting.cpp
  training/setting_table.cpp training/settings.cpp training/summary.cpp training/timeline.cpp
  training/toml_file.cpp training/trainer.cpp)
gossip_configure(gossip_app_host)
target_include_directories(gossip_app_host PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gossip_app_host
  PUBLIC gossip_engine fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE BLAS::BLAS CLI11::CLI11 Eigen3::Eigen tomlplusplus::tomlplusplus ZLIB::ZLIB PNG::PNG
          ${TURBOJPEG_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(gossip_app_host SYSTEM PRIVATE ${TURBOJPEG_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
if(GOSSIP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # which then warns of its own <regex>
  set_source_files_properties(system/host_file.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
endif()
if(GOSSIP_SANITIZE)
  # Instrumented code compiles twice as fast without optimisation, which only the models need.
  target_compile_options(gossip_app_host PRIVATE -O0)
  get_target_property(models gossip_app_host SOURCES)
  list(FILTER models INCLUDE REGEX ^models/)
  set_property(SOURCE ${models} APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
# These sources have options of their own, or a private name that another in their folder has too.
gossip_unity_under_sanitizers(gossip_app_host
  EXCLUDE "^models/|host_file|doctor|image_crops|npy_data|npy_file|synthetic|partition")

# The program carries its plotting scripts, so that it needs no files beside it.
set(scripts "")
foreach(name curves.py draw.py page.py results.py schedules.py speed.py style.py)
  set(path ${PROJECT_SOURCE_DIR}/python/plots/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND scripts "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/plot_scripts.hpp @ONLY CONTENT [[
#include <string_view>
constexpr struct { const char* name; std::string_view text; } plot_scripts[]{@scripts@};
]])
target_include_directories(gossip_app_host SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

gossip_device_sources(app CUDA models/cublas.cpp models/cuda_mlp.cu ABSENT models/cuda_absent.cpp)

add_library(gossip_app STATIC)
gossip_configure(gossip_app)
gossip_add_device_code(gossip_app app)
target_compile_definitions(gossip_app PRIVATE GOSSIP_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(gossip_app PUBLIC gossip_app_host gossip::gossip)

add_executable(gossip_program main.cpp)
gossip_configure(gossip_program)
# A plugin takes the library's symbols from the program.
set_target_properties(gossip_program PROPERTIES OUTPUT_NAME gossip ENABLE_EXPORTS ON)
target_link_libraries(gossip_program PRIVATE gossip_app)

if(TARGET gossip_libtorch)
  add_library(gossip_torch MODULE models/torch/module.cpp)
  gossip_configure(gossip_torch)
  set_target_properties(gossip_torch PROPERTIES
    PREFIX "" OUTPUT_NAME gossip-torch LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:gossip_program>)
  target_include_directories(gossip_torch PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(gossip_torch PRIVATE gossip::headers gossip_libtorch)
  set_target_properties(gossip_program PROPERTIES BUILD_RPATH ${GOSSIP_TORCH_RUNTIME})
endif()
