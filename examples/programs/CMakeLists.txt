add_library(gpt2_cli STATIC
  batch/batch_file.cpp
  batch/fleet.cpp
  batch/json.cpp
  batch/open_engine.cpp
  batch/ordered_output.cpp
  batch/results.cpp
  batch/runner.cpp
  files/input.cpp
  files/npy_file.cpp
  files/output_file.cpp
  files/text_file.cpp
  files/utf8.cpp
  flags/command_line.cpp
  flags/model_flags.cpp
  flags/setting.cpp
  hub/find_model.cpp
  hub/model_files.cpp
  hub/models_dir.cpp
  hub/settings.cpp
  system/${GPT2_SYSTEM}/disk.cpp
  system/${GPT2_SYSTEM}/process.cpp
  system/${GPT2_SYSTEM}/streams.cpp
  system/process.cpp
  tables/delimited.cpp
  tables/stimuli.cpp
  tables/table.cpp
  tables/table_header.cpp
  terminal/console.cpp
  terminal/format.cpp
  terminal/program.cpp)
gpt2_compile_options(gpt2_cli)
target_include_directories(gpt2_cli PUBLIC .)
# fmt's compiled part comes with the static library.
target_link_libraries(gpt2_cli
  PUBLIC gpt2::static gpt2_spdlog_headers nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE CLI11::CLI11 gpt2_utf8proc)
if(NOT WIN32)
  find_package(Iconv REQUIRED)
  target_link_libraries(gpt2_cli PRIVATE Iconv::Iconv)
endif()
if(GPT2_DOWNLOADS)
  target_sources(gpt2_cli PRIVATE hub/download.cpp hub/http.cpp hub/repository.cpp
    system/${GPT2_SYSTEM}/digest.cpp)
  target_link_libraries(gpt2_cli PRIVATE CURL::libcurl $<IF:$<BOOL:${WIN32}>,bcrypt,OpenSSL::Crypto>)
else()
  target_sources(gpt2_cli PRIVATE hub/download_absent.cpp)
endif()

# Windows' manifest makes arguments, variables and narrow paths UTF-8. A program takes it just once.
if(MINGW)
  add_library(gpt2_manifest OBJECT system/windows/programs.rc)
else()
  add_library(gpt2_manifest INTERFACE)
  if(MSVC)
    target_sources(gpt2_manifest INTERFACE system/windows/programs.manifest)
  endif()
endif()

foreach(program generate score tokenize convert bench doctor)
  add_executable(${program} ${program}.cpp)
  gpt2_compile_options(${program})
  target_link_libraries(${program} PRIVATE gpt2_cli gpt2_manifest)
endforeach()

target_sources(generate PRIVATE
  generate/grammars.cpp generate/keyboard.cpp generate/story.cpp generate/writing_loop.cpp)
if(TARGET gpt2::grammar)
  target_link_libraries(generate PRIVATE gpt2::grammar)
endif()
if(NOT WIN32)
  target_sources(generate PRIVATE generate/line_editor.cpp)
  target_link_libraries(generate PRIVATE gpt2_libedit)
endif()
target_sources(score PRIVATE score/report.cpp score/texts.cpp)
target_sources(bench PRIVATE bench/report.cpp bench/workload.cpp)
if(MSVC)
  target_sources(bench PRIVATE bench/limits_absent.cpp)
else()
  target_sources(bench PRIVATE bench/machine.cpp bench/probes.cpp)
  target_link_libraries(bench PRIVATE Threads::Threads)
  # A limit is the machine's, whatever the build type.
  set_source_files_properties(bench/machine.cpp bench/probes.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

if(GPT2_INSTALL)
  include("${PROJECT_SOURCE_DIR}/cmake/InstallPrograms.cmake")
endif()
