#include "support/error.h"

#include <sys/resource.h>

#include <cerrno>
#include <new>
#include <system_error>

namespace weft {

namespace {

bool is_limited(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

// Made in advance, as there may be no memory for them when they are needed.
const Failure* const kNoMemory = new Failure(ErrorCode::out_of_memory, "out of host memory");
const Failure* const kNoAddressSpace =
    new Failure(ErrorCode::out_of_memory, "out of host memory or address space; raise `ulimit -v`");
const Failure* const kNoDataSegment =
    new Failure(ErrorCode::out_of_memory, "out of host memory or data segment; raise `ulimit -d`");

std::string_view advice_on(int number) {
  switch (number) {
    case EMFILE: return "; raise `ulimit -n`";
    case ENFILE: return "; raise the sysctl fs.file-max";
    case EFBIG: return "; raise the limit on file size, `ulimit -f`";
    case ENOMEM: return is_limited(RLIMIT_AS) ? "; raise the limit on address space, `ulimit -v`" : "";
    default: return "";
  }
}

// std::thread throws EAGAIN, and does not say which limit it has met.
Failure explain(const std::system_error& error) {
  if (error.code() != std::errc::resource_unavailable_try_again)
    return {ErrorCode::system, fmt::format("{}{}", error.what(), advice_on(error.code().value()))};
  return {
      ErrorCode::system,
      fmt::format("cannot start a thread; raise {}the limit on threads, `ulimit -u` or the cgroup's pids.max",
                  is_limited(RLIMIT_AS) ? "the limit on address space, `ulimit -v`, or " : "")};
}

const Failure& lack_of_memory() {
  return is_limited(RLIMIT_AS) ? *kNoAddressSpace : is_limited(RLIMIT_DATA) ? *kNoDataSegment : *kNoMemory;
}

}  // namespace

void fail_errno(std::string_view action) {
  const int number = errno;
  fail(number == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::system, "cannot {}: {}{}", action,
       std::generic_category().message(number), advice_on(number));
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return lack_of_memory();
  } catch (const std::system_error& error) {
    return explain(error);
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  }
}

}  // namespace weft
