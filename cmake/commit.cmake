# Writes the source file that tells the programs which commit they were built from. Every build runs this as a script,
# and the file changes only when the commit does.
set(commit "")
if(EXISTS "${SOURCE_DIR}/.git")
  set(git git --no-optional-locks -C "${SOURCE_DIR}")
  execute_process(COMMAND ${git} rev-parse --verify HEAD
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND ${git} status --porcelain -- CMakeLists.txt cmake kernels src
    OUTPUT_VARIABLE changes ERROR_QUIET)
  if(commit AND changes)
    string(APPEND commit "-dirty")
  endif()
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
namespace bert {
extern const char* const kBuildCommit = "@commit@";
}
]])
