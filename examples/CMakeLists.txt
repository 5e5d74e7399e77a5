add_library(gpt2_cli STATIC
  common/batch_file.cpp
  common/command_line.cpp
  common/console.cpp
  common/delimited.cpp
  common/draft_file.cpp
  common/find_model.cpp
  common/fleet.cpp
  common/format.cpp
  common/hub/cache.cpp
  common/input.cpp
  common/json.cpp
  common/memory_size.cpp
  common/model_flags.cpp
  common/models_dir.cpp
  common/npy_file.cpp
  common/open_engine.cpp
  common/ordered_output.cpp
  common/output.cpp
  common/output_file.cpp
  common/plan_report.cpp
  common/program.cpp
  common/request_settings.cpp
  common/results.cpp
  common/runner.cpp
  common/setting.cpp
  common/signals.cpp
  common/table.cpp
  common/table_header.cpp
  common/text_file.cpp
  common/utf8.cpp
  common/${GPT2_SYSTEM}/disk.cpp
  common/${GPT2_SYSTEM}/process.cpp
  common/${GPT2_SYSTEM}/streams.cpp)
gpt2_compile_options(gpt2_cli)
target_include_directories(gpt2_cli PUBLIC .)
target_link_libraries(gpt2_cli
  PUBLIC gpt2::static nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE CLI11::CLI11)
if(GPT2_DOWNLOADS)
  target_sources(gpt2_cli PRIVATE common/hub/checksum.cpp common/hub/download.cpp
    common/hub/file_lock.cpp common/hub/http.cpp common/hub/repository.cpp
    common/${GPT2_SYSTEM}/digest.cpp)
  target_link_libraries(gpt2_cli PRIVATE CURL::libcurl $<IF:$<BOOL:${WIN32}>,bcrypt,OpenSSL::Crypto>)
else()
  target_sources(gpt2_cli PRIVATE common/hub/download_absent.cpp)
endif()

# Windows' manifest makes arguments, variables and narrow paths UTF-8. A program takes it just once.
if(MINGW)
  add_library(gpt2_manifest OBJECT common/windows/programs.rc)
else()
  add_library(gpt2_manifest INTERFACE)
  if(MSVC)
    target_sources(gpt2_manifest INTERFACE common/windows/programs.manifest)
  endif()
endif()

foreach(program generate score tokenize convert bench doctor)
  add_executable(${program} ${program}.cpp)
  gpt2_compile_options(${program})
  target_link_libraries(${program} PRIVATE gpt2_cli gpt2_manifest)
endforeach()

target_sources(generate PRIVATE
  generate/keyboard.cpp generate/story.cpp generate/story_file.cpp generate/writing_loop.cpp)
target_sources(score PRIVATE score/hidden_text.cpp score/shading.cpp score/tables.cpp)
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
add_subdirectory(game)
