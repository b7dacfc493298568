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
  // A line in a file whose path begins with one of these is not the program's. The GIL guards them.
  static inline std::vector<std::string> libraries;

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
    static PyObject* const file_name = PyUnicode_InternFromString("co_filename");
    static PyObject* const back = PyUnicode_InternFromString("f_back");
    for (Reference frame(Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame())));
         frame && frame.get() != Py_None; frame.reset(PyObject_GetAttr(frame.get(), back))) {
      auto* const typed = reinterpret_cast<PyFrameObject*>(frame.get());
      const Reference code(reinterpret_cast<PyObject*>(PyFrame_GetCode(typed)));
      const Reference file(PyObject_GetAttr(code.get(), file_name));
      Py_ssize_t length = 0;
      const char* const bytes = file ? PyUnicode_AsUTF8AndSize(file.get(), &length) : nullptr;
      if (bytes == nullptr) break;
      const std::string_view path(bytes, length);
      if (std::ranges::none_of(libraries, [&](const std::string& each) { return path.starts_with(each); }))
        return add_line(path, PyFrame_GetLineNumber(typed));
    }
    PyErr_Clear();
  }

  const char* c_str() const { return text_.data(); }

 private:
  using Reference = std::unique_ptr<PyObject, decltype([](PyObject* object) { Py_DECREF(object); })>;

  void add_line(std::string_view path, int line) {
    constexpr size_t kLongestPath = 120;
    if (path.size() > kLongestPath) path.remove_prefix(path.find('/', path.size() - kLongestPath) + 1);
    add(length_ == 0 ? "at " : " at ");
    add(path);
    add(":");
    add(line);
  }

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
