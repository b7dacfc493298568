// The extension module. weft.torch compiles it against the installed PyTorch, and is its only user.
#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "backend.h"
#include "fused.h"
#include "moe.h"
#include "without_gil.h"

namespace weft::pytorch {
namespace {

namespace py = pybind11;

c10::intrusive_ptr<Options> make_options(std::optional<bool> reproducible, int max_blocks,
                                         std::string algorithm, int hold_streams,
                                         std::optional<bool> check_nan) {
  auto options = c10::make_intrusive<Options>();
  if (reproducible) options->reproducible = *reproducible ? 1 : -1;
  if (check_nan) options->check_nan = *check_nan ? 1 : -1;
  options->hold_streams = hold_streams;
  options->max_blocks = max_blocks;
  options->algorithm = std::move(algorithm);
  return options;
}

// Frameworks pass NCCL's options whatever the backend.
Options options_from(const py::object& given, std::chrono::duration<double> timeout) {
  Options options = py::isinstance<Options>(given) ? given.cast<const Options&>() : Options();
  options.timeout = std::chrono::round<std::chrono::milliseconds>(timeout);
  return options;
}

// Without `ranks`, this is collective.
c10::intrusive_ptr<Backend> make_backend(const c10d::DistributedBackendOptions& group,
                                         const py::object& given, const std::string& name,
                                         std::shared_ptr<Group> ranks, const std::string& role) {
  Options options = options_from(given, group.timeout);
  options.role = role == "gloo" ? Role::gloo : role == "nccl" ? Role::nccl : Role::weft;
  options.group_name = group.group_id;
  options.global_ranks_in_group.assign(group.global_ranks_in_group.begin(),
                                       group.global_ranks_in_group.end());
  const WithoutGil unlocked;
  if (!ranks)
    ranks = std::make_shared<Group>(group.store.get(), group.group_rank, group.group_size, options, name);
  return c10::make_intrusive<Backend>(group.store, group.group_rank, group.group_size, options,
                                      std::move(ranks));
}

// What a restore needs of the ranks before they have a store, and so a backend.
void bind_group(py::module_& module) {
  const py::call_guard<WithoutGil> unlocked;
  py::class_<Group, std::shared_ptr<Group>>(module, "Group")
      .def(py::init<>())
      .def_static(
          "of_replacement",
          [](const py::object& given, std::chrono::duration<double> timeout, const std::string& name) {
            const Options options = options_from(given, timeout);
            const WithoutGil unlocked;
            return std::make_shared<Group>(nullptr, 0, 0, options, name);
          })
      .def("restore", &Group::restore, unlocked)
      .def("close", &Group::close, unlocked)
      .def_property_readonly("rank", [](const Group& group) { return weft_rank(group.comm().get()); })
      .def_property_readonly("size", [](const Group& group) { return weft_size(group.comm().get()); })
      .def(
          "prepare", [](Group& group, int device) { group.check(weft_prepare(group.comm().get(), device)); },
          unlocked)
      .def(
          "barrier", [](Group& group) { group.check(weft_barrier(group.comm().get(), WEFT_HOST)); }, unlocked)
      .def(
          "text_of_rank_0",
          [](Group& group, std::string text) {
            constexpr size_t kLongest = 512;
            text.resize(kLongest);
            group.check(weft_broadcast(group.comm().get(), text.data(), kLongest, WEFT_UINT8, 0, WEFT_HOST));
            return text.substr(0, text.find('\0'));
          },
          unlocked);
}

PoolId id_of(const py::object& pool) { return pool.attr("id").cast<PoolId>(); }

template <class... Arguments>
auto moe_method(const char* title, void (*add)(Call&, const Routing&, Arguments...)) {
  return [=](Backend& backend, bool async, const decltype(Routing::options)& options,
             const decltype(Routing::tensors)& tensors, Arguments... arguments) {
    const WithoutGil unlocked;
    return backend.run_own(title, async, [&](Call& call) { add(call, {options, tensors}, arguments...); });
  };
}

template <class... Arguments>
auto own_method(const char* title, void (*add)(Call&, Arguments...)) {
  return [=](Backend& backend, bool async, Arguments... arguments) {
    const WithoutGil unlocked;
    return backend.run_own(title, async, [&](Call& call) { add(call, arguments...); });
  };
}

void bind(py::module_& module) {
  // PyTorch 2.11's split_group, and so its DeviceMesh, makes a deep copy of the parent's `options`.
  py::class_<Options, c10d::Backend::Options, c10::intrusive_ptr<Options>>(module, "Options")
      .def("__deepcopy__", [](const Options& options, const py::dict&) { return options.clone(); });
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def_property_readonly("options", &Backend::getBackendOptions)
      .def_property_readonly("_group", &Backend::group)
      .def_property_readonly("mem_allocator", [](const Backend&) { return mem_allocator(); })
      .def(
          "register_mem_pool",
          [](Backend& backend, const py::object& pool, bool symm) {
            backend.register_mem_pool(id_of(pool), symm);
          },
          py::arg("pool"), py::arg("symm") = false)
      .def(
          "deregister_mem_pool",
          [](Backend& backend, const py::object& pool) { backend.deregister_mem_pool(id_of(pool)); },
          py::arg("pool"))
      .def("_reduce", own_method("weft:reduce_in_format", &add_reduction))
      .def("_all_reduce_rms_norm", own_method("weft:all_reduce_rms_norm", &add_norm))
      .def("_allocate_with_peers",
           [](Backend& backend, int64_t bytes, c10::Device device) {
             const WithoutGil unlocked;
             backend.prepare(device);
             return allocate_with_peers(*backend.group(), bytes, device);
           })
      .def("_moe_route", moe_method("weft:moe_route", &add_route))
      .def("_moe_dispatch", moe_method("weft:moe_dispatch", &add_dispatch))
      .def("_moe_combine", moe_method("weft:moe_combine", &add_combine))
      // For the tests: a staged call gives the same bits.
      .def("_count_shared_segments", &Backend::count_shared_segments)
      // new_group calls it on the ranks that stay out, which have no part in creating a Weft group.
      .def("perform_nocolor_split", [](const Backend&, const py::object&) {});
  bind_group(module);
  module.def("set_libraries",
             [](std::vector<std::string> paths) { CallLabel::libraries = std::move(paths); });
  module.def("make_options", &make_options);
  module.def("make_backend", &make_backend);
}

}  // namespace
}  // namespace weft::pytorch

PYBIND11_MODULE(weft_torch, module) { weft::pytorch::bind(module); }
