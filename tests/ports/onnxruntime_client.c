/* A Windows program for ONNX Runtime's C API. It feeds "x" of the model at its argument, and prints "y". */
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  puts(api->GetErrorMessage(status));
  exit(1);
}

int wmain(int count, wchar_t** arguments) {
  const char* input_name = "x";
  const char* output_name = "y";
  const int64_t shape[] = {1, 4};
  float x[] = {-1, 2, -3, 4};
  float* y = NULL;
  OrtEnv* env = NULL;
  OrtSession* session = NULL;
  OrtMemoryInfo* memory = NULL;
  OrtValue* input = NULL;
  OrtValue* output = NULL;

  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "client", &env));
  check(api->CreateSession(env, arguments[count - 1], NULL, &session));
  check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(
      api->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, &input_name, (const OrtValue* const*)&input, 1, &output_name, 1, &output));
  check(api->GetTensorMutableData(output, (void**)&y));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
  api->ReleaseSession(session);
  return 0;
}
