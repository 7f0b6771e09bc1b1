#include "models/cublas.hpp"

#include <gossip/error.hpp>

#include <dlfcn.h>
#include <fmt/format.h>

namespace gossip::app {
namespace {

Cublas load() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_NOW);
  if (library == nullptr) library = dlopen((GOSSIP_CUDA_LIBRARIES "/" + name).c_str(), RTLD_NOW);
  Cublas calls{};
  const auto find = [&]<class Call>(Call& call, const char* symbol) {
    if (library != nullptr) call = reinterpret_cast<Call>(dlsym(library, symbol));
    if (call != nullptr) return;
    throw InputError(fmt::format(
        "cannot load {}; add its folder to LD_LIBRARY_PATH, or pass --device cpu", name));
  };
  find(calls.create, "cublasCreate_v2");
  find(calls.destroy, "cublasDestroy_v2");
  find(calls.set_stream, "cublasSetStream_v2");
  find(calls.sgemm, "cublasSgemm_v2");
  find(calls.status_string, "cublasGetStatusString");
  return calls;
}

}  // namespace

const Cublas& cublas() {
  static const Cublas calls = load();
  return calls;
}

}  // namespace gossip::app
