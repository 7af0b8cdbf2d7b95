// A stand-in for the HIP runtime. Each call goes to mock_hip.py, down the two pipes that MOCK_HIP names: its name,
// some numbers and some bytes go out, and an error, a number and some bytes come back.
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Bytes { const void* data = nullptr; size_t size = 0; };
struct Call { char name[32]; uint64_t numbers[9], size; };
struct Answer { uint64_t error, number, size; };

template <typename Move>
static void transfer(Move move, int pipe, const void* data, size_t size) {
  for (ssize_t done = 0, moved; size_t(done) < size; done += moved)
    if ((moved = move(pipe, (char*)data + done, size - done)) <= 0) std::abort();
}

template <typename Result = int>
static hipError_t ask(Call call, Result* result = nullptr, Bytes out = {}, void* in = nullptr) {
  int calls, answers;
  Answer answer;
  std::sscanf(std::getenv("MOCK_HIP"), "%d %d", &calls, &answers);
  call.size = out.size;
  transfer(write, calls, &call, sizeof call);
  transfer(write, calls, out.data, out.size);
  transfer(read, answers, &answer, sizeof answer);
  transfer(read, answers, in, answer.size);
  if (result) *result = Result(answer.number);
  return hipError_t(answer.error);
}

static Bytes text(const char* text) { return {text, std::strlen(text)}; }
static int* const kNothing = nullptr;

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned lds, hipStream_t stream, void**, void** extra) {
  if (extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE ||
      extra[4] != HIP_LAUNCH_PARAM_END)
    return hipErrorInvalidValue;
  Call call = {"launch", {uint64_t(function), gx, gy, gz, bx, by, bz, lds, uint64_t(stream)}};
  return ask(call, kNothing, {extra[1], *static_cast<size_t*>(extra[3])});
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  if (kind == hipMemcpyHostToDevice) return ask({"upload", {uint64_t(to)}}, kNothing, {from, size});
  return ask({"download", {uint64_t(from), size}}, kNothing, {}, to);
}

hipError_t hipMemsetAsync(void* to, int value, size_t size, hipStream_t) {
  return ask({"fill", {uint64_t(to), uint64_t(value), size}});
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  auto* elf = static_cast<const Elf64_Ehdr*>(image);
  return ask({"load"}, module, {image, elf->e_shoff + elf->e_shnum * elf->e_shentsize});
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
  if (attribute != HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return hipErrorInvalidValue;
  return ask({"declared_lds", {uint64_t(function)}}, value);
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return ask({"function", {uint64_t(module)}}, function, text(name));
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t, hipEvent_t) {
  *milliseconds = 0.001;
  return hipSuccess;
}

const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorNoBinaryForGpu ? "hipErrorNoBinaryForGpu" : "hipErrorUnknown";
}

hipError_t hipModuleLoad(hipModule_t* module, const char* path) { return ask({"load_file"}, module, text(path)); }
hipError_t hipMalloc(void** pointer, size_t size) { return ask({"allocate", {size}}, pointer); }
hipError_t hipGetDevice(int* device) { return ask({"get_device"}, device); }
hipError_t hipSetDevice(int device) { return ask({"set_device", {uint64_t(device)}}); }
hipError_t hipStreamSynchronize(hipStream_t) { return ask({"wait"}); }
hipError_t hipDeviceSynchronize() { return ask({"wait"}); }
hipError_t hipEventCreate(hipEvent_t*) { return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
