// A stand-in for the HIP runtime. A launch goes to the test, on file descriptors 0 and 2: the
// arguments and every allocation go out, and the allocations come back.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <list>
#include <vector>

static std::list<std::vector<char>> allocations;

static void send(const void* data, size_t size) {
  size_t head[] = {size_t(data), size};
  std::fwrite(head, sizeof head, 1, stderr);
  std::fwrite(data, size, 1, stderr);
}

hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, hipStream_t, void**, void** extra) {
  static bool launched = false;
  if (launched) return hipSuccess;
  launched = true;
  send(extra[1], *static_cast<size_t*>(extra[3]));
  for (auto& allocation : allocations) send(allocation.data(), allocation.size());
  for (auto& allocation : allocations)
    if (std::fread(allocation.data(), allocation.size(), 1, stdin) != 1) return hipErrorUnknown;
  return hipSuccess;
}

hipError_t hipMalloc(void** pointer, size_t size) {
  *pointer = allocations.emplace_back(size).data();
  return hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
  std::memcpy(to, from, size);
  return hipSuccess;
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t, hipEvent_t) {
  *milliseconds = 1;
  return hipSuccess;
}

hipError_t hipModuleLoad(hipModule_t*, const char*) { return hipSuccess; }
hipError_t hipModuleGetFunction(hipFunction_t*, hipModule_t, const char*) { return hipSuccess; }
hipError_t hipFuncGetAttribute(int*, hipFunction_attribute, hipFunction_t) { return hipSuccess; }
hipError_t hipDeviceSynchronize() { return hipSuccess; }
hipError_t hipEventCreate(hipEvent_t*) { return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
const char* hipGetErrorName(hipError_t) { return "error"; }
