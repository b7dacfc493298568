// What verdicts say of a call from Python, as "for float32[4, 8] at train.py:12". Both the PyTorch backend
// and the Python package use it.
#pragma once

#include <Python.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// It is made for every call, so it allocates nothing.
class CallLabel {
 public:
  // A line in a file whose path begins with one of these is not the program's. They are set before any call.
  static inline std::vector<std::string> libraries;

  static bool is_library(std::string_view path) {
    return std::ranges::any_of(libraries, [&](const std::string& each) { return path.starts_with(each); });
  }

  void add_shape(std::string_view type, std::span<const int64_t> extents) {
    add("for ");
    add(type);
    add("[");
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (axis > 0) add(", ");
      add(extents[axis]);
    }
    add("]");
  }

  // Needs the GIL.
  void add_line() {
    for (Reference<PyFrameObject> frame(
             reinterpret_cast<PyFrameObject*>(Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame()))));
         frame; frame.reset(caller_of(frame.get()))) {
      const Reference<PyCodeObject> code(PyFrame_GetCode(frame.get()));
      const Reference<PyObject> file(file_of(code.get()));
      Py_ssize_t length = 0;
      const char* const bytes = file ? PyUnicode_AsUTF8AndSize(file.get(), &length) : nullptr;
      if (bytes == nullptr) break;
      const std::string_view path(bytes, length);
      if (!is_library(path)) return add_line(path, PyFrame_GetLineNumber(frame.get()));
    }
    PyErr_Clear();
  }

  void add_line(std::string_view path, int line) {
    constexpr size_t kLongestPath = 120;
    if (path.size() > kLongestPath) path.remove_prefix(path.find('/', path.size() - kLongestPath) + 1);
    add(length_ == 0 ? "at " : " at ");
    add(path);
    add(":");
    add(line);
  }

  const char* c_str() const { return text_.data(); }

 private:
  struct Release {
    void operator()(void* object) const { Py_DECREF(static_cast<PyObject*>(object)); }
  };
  template <class T>
  using Reference = std::unique_ptr<T, Release>;

  // Each gives a new reference, or null. The stable ABI has these only as attributes.
#ifdef Py_LIMITED_API
  static PyFrameObject* caller_of(PyFrameObject* frame) {
    static PyObject* const name = PyUnicode_InternFromString("f_back");
    Reference<PyObject> caller(PyObject_GetAttr(reinterpret_cast<PyObject*>(frame), name));
    return caller.get() == Py_None ? nullptr : reinterpret_cast<PyFrameObject*>(caller.release());
  }
  static PyObject* file_of(PyCodeObject* code) {
    static PyObject* const name = PyUnicode_InternFromString("co_filename");
    return PyObject_GetAttr(reinterpret_cast<PyObject*>(code), name);
  }
#else
  static PyFrameObject* caller_of(PyFrameObject* frame) { return PyFrame_GetBack(frame); }
  static PyObject* file_of(PyCodeObject* code) { return Py_NewRef(code->co_filename); }
#endif

  void add(std::string_view part) {
    length_ += part.copy(text_.data() + length_, text_.size() - 1 - length_);
  }
  void add(int64_t number) {
    std::array<char, 20> digits;
    add({digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr});
  }

  std::array<char, 184> text_{};
  size_t length_ = 0;
};

}  // namespace weft
