// A library loaded at run time, so that one build runs with or without it. It is never unloaded: such
// libraries leave threads and exit handlers behind.
#pragma once

#include <initializer_list>
#include <string>

namespace weft {

class SharedLibrary {
 public:
  // Opens the first name that loads; throws ErrorCode::unsupported with the loader's reason if none does.
  // `global` is for libraries whose own plug-ins expect to find their symbols.
  explicit SharedLibrary(std::initializer_list<const char*> names, bool global = false);

  // Null where this version lacks the symbol.
  void* find(const char* symbol) const;
  // Throws ErrorCode::unsupported where it does.
  void* require(const char* symbol) const;

 private:
  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace weft

// The function as its header declares it. Headers rename functions to versioned symbols by macros, so the
// name is expanded before it is quoted.
#define WEFT_QUOTE(name) #name
#define WEFT_REQUIRE_SYMBOL(library, name) \
  reinterpret_cast<decltype(&::name)>((library).require(WEFT_QUOTE(name)))
#define WEFT_FIND_SYMBOL(library, name) reinterpret_cast<decltype(&::name)>((library).find(WEFT_QUOTE(name)))
