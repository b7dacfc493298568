// weft._core. Its types are in weft/_core.pyi, and weft.Communicator is its public face.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "../../torch/exit_on_failure.h"
#include "handle.h"
#include "wait.h"

namespace weft::python {
namespace {

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message cut to its limit may end inside a character.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    const nb::object exception =
        nb::module_::import_("weft._errors")
            .attr("from_status")(static_cast<int>(error.status()), message, error.culprit());
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

std::unique_ptr<Handle> init(const std::optional<std::string>& name, double timeout,
                             std::optional<bool> reproducible, int max_blocks,
                             const std::optional<std::string>& algorithm, int hold_streams,
                             std::optional<bool> check_nan) {
  const auto switch_of = [](std::optional<bool> given) { return given ? (*given ? 1 : -1) : 0; };
  const weft_options options{.struct_size = sizeof options,
                             .name = name ? name->c_str() : nullptr,
                             .timeout_seconds = timeout,
                             .reproducible = switch_of(reproducible),
                             .max_blocks = max_blocks,
                             .algorithm = algorithm ? algorithm->c_str() : nullptr,
                             .progress = &Wait::poll,
                             .failure_handler = exit_with_verdict,
                             .hold_streams = hold_streams,
                             .check_nan = switch_of(check_nan)};
  weft_comm* comm = nullptr;
  Wait::on(nullptr, [&] { return weft_init(&options, &comm); });
  return std::make_unique<Handle>(comm);
}

std::unique_ptr<Handle> split(const Handle& handle, int color, int key,
                              const std::optional<std::string>& name) {
  const std::shared_ptr<weft_comm> comm = handle.share();
  const weft_options options{.struct_size = sizeof options, .name = name ? name->c_str() : nullptr};
  weft_comm* part = nullptr;
  Wait::on(comm.get(), [&] { return weft_split(comm.get(), color, key, &options, &part); });
  return part ? std::make_unique<Handle>(part) : nullptr;
}

nb::tuple regroup(const Handle& handle, bool restores) {
  const std::shared_ptr<weft_comm> failed = handle.share();
  weft_comm* comm = nullptr;
  Wait::on(failed.get(), [&] { return (restores ? weft_restore : weft_shrink)(failed.get(), &comm); });
  auto survivors = std::make_unique<Handle>(comm);
  weft_shrink_info info{.struct_size = sizeof info};
  check(weft_get_shrink_info(comm, &info));
  const std::vector<int> old_ranks(info.old_ranks, info.old_ranks + weft_size(comm));
  return nb::make_tuple(std::move(survivors), old_ranks, info.host_calls, info.host_calls_ahead,
                        info.cuda_calls);
}

Bytes allocate(Handle& handle, size_t bytes, std::optional<int> device) {
  if (device) handle.prepare(*device);
  const std::shared_ptr<weft_comm> comm = handle.share();
  void* buffer = nullptr;
  Wait::on(comm.get(), [&] {
    return weft_alloc(comm.get(), bytes, device ? WEFT_MEMORY_CUDA : WEFT_MEMORY_HOST, &buffer);
  });
  const nb::capsule owner(buffer, [](void* address) noexcept { weft_free(address); });
  return bytes_at(buffer, bytes, owner, device.value_or(Array::kHost));
}

std::pair<std::string, double> plan(const Handle& handle, int kind, nb::handle object, weft_op op) {
  const std::shared_ptr<weft_comm> comm = handle.share();
  const Array array(object, "the array", Array::Access::read);
  const bool is_divided = kind == WEFT_REDUCE_SCATTER || kind == WEFT_SCATTER || kind == WEFT_ALL_TO_ALL;
  const size_t count = array.size() / (is_divided ? weft_size(comm.get()) : 1) * array.width();
  weft_plan_info info{.struct_size = sizeof info};
  check(weft_plan(comm.get(), static_cast<weft_collective>(kind), count, array.dtype(), op,
                  array.device() == Array::kHost ? WEFT_MEMORY_HOST : WEFT_MEMORY_CUDA, &info));
  return {info.algorithm, info.predicted_us};
}

Handle::Outcome collective(Handle& handle, int kind, nb::handle in, nb::handle out, weft_op op,
                           std::optional<double> scale, int root, Handle::Stream stream, bool async) {
  return handle.collective(static_cast<weft_collective>(kind), in, out, op, scale, root, stream, async);
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // a program may end with communicators open
  nb::register_exception_translator(&raise_in_python);
  const auto any = nb::arg().none();

  nb::class_<Request>(module, "Request").def("done", &Request::done).def("wait", &Request::wait);
  nb::class_<Handle>(module, "Handle")
      .def("rank", [](const Handle& handle) { return weft_rank(handle.share().get()); })
      .def("size", [](const Handle& handle) { return weft_size(handle.share().get()); })
      .def("local_rank", [](const Handle& handle) { return weft_local_rank(handle.share().get()); })
      .def("check", [](const Handle& handle) { check(weft_comm_error(handle.share().get())); })
      .def("set_timeout", [](const Handle& handle,
                             double seconds) { check(weft_set_timeout(handle.share().get(), seconds)); })
      .def("close", &Handle::close)
      .def("abort", &Handle::abort)
      .def("prepare", &Handle::prepare)
      .def("split", &split)
      .def("regroup", &regroup)
      .def("allocate", &allocate)
      .def("plan", &plan, any, any, any)
      .def("collective", &collective, any, any, any, any, any, any, any, any)
      .def("all_gather_v", &Handle::all_gather_v, any, any, any, any, any)
      .def("all_to_all_v", &Handle::all_to_all_v, any, any, any, any, any, any)
      .def("exchange", &Handle::exchange)
      .def("reduce", &Handle::reduce, any, any, any, any, any, any, any)
      .def("all_reduce_rms_norm", &Handle::all_reduce_rms_norm, any, any, any, any, any)
      .def("peer_buffers", &Handle::peer_buffers, any, any)
      .def("moe_route", &Handle::moe_route, any, any, any)
      .def("moe_dispatch", &Handle::moe_dispatch, any, any, any, any, any, any, any)
      .def("moe_combine", &Handle::moe_combine, any, any, any, any, any, any);
  module.def("init", &init);
  module.def("is_replacement", [] { return weft_is_replacement(nullptr) != 0; });
  module.def("set_libraries",
             [](std::vector<std::string> paths) { CallLabel::libraries = std::move(paths); });
  module.def("set_stack", &weft_set_stack);
  module.def("version", &weft_version);
}

}  // namespace
}  // namespace weft::python

NB_MODULE(_core, module) { weft::python::bind(module); }
