/* Builds, compiles and runs relu(weights * x + bias) through Android's Neural Networks API.
 *
 *   cc -I include examples/nnapi.c -L build/lib -lneuralnetworks && LD_LIBRARY_PATH=build/lib ./a.out */
#include <android/NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int result) {
  if (result == ANEURALNETWORKS_NO_ERROR) return;
  fprintf(stderr, "NNAPI gave the result %d; set REDPOLL_LOG=1 to see why\n", result);
  exit(1);
}

static void add_operand(ANeuralNetworksModel* model, int32_t code, uint32_t rank, const uint32_t* dimensions) {
  const ANeuralNetworksOperandType type = {code, rank, dimensions, 0, 0};
  check(ANeuralNetworksModel_addOperand(model, &type));
}

static ANeuralNetworksModel* build_model(void) {
  enum { X, WEIGHTS, BIAS, ACTIVATION, Y };
  const float weights[2][3] = {{1, 2, 3}, {-1, 0, -1}};
  const float bias[2] = {0.5F, 1};
  const int32_t activation = ANEURALNETWORKS_FUSED_RELU;
  const uint32_t operands[] = {X, WEIGHTS, BIAS, ACTIVATION};
  const uint32_t input = X;
  const uint32_t output = Y;

  ANeuralNetworksModel* model = NULL;
  check(ANeuralNetworksModel_create(&model));
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){1, 3});
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){2, 3});
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, (uint32_t[]){2});
  add_operand(model, ANEURALNETWORKS_INT32, 0, NULL);
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){1, 2});
  /* Values of up to 128 bytes are copied. Longer ones would have to outlive the model. */
  check(ANeuralNetworksModel_setOperandValue(model, WEIGHTS, weights, sizeof(weights)));
  check(ANeuralNetworksModel_setOperandValue(model, BIAS, bias, sizeof(bias)));
  check(ANeuralNetworksModel_setOperandValue(model, ACTIVATION, &activation, sizeof(activation)));
  check(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_FULLY_CONNECTED, 4, operands, 1, &output));
  check(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, &input, 1, &output));
  check(ANeuralNetworksModel_finish(model));
  return model;
}

int main(void) {
  ANeuralNetworksModel* model = build_model();
  ANeuralNetworksCompilation* compilation = NULL;
  check(ANeuralNetworksCompilation_create(model, &compilation));
  check(ANeuralNetworksCompilation_finish(compilation));

  const float x[3] = {1, 2, 3};
  float y[2];
  ANeuralNetworksExecution* execution = NULL;
  check(ANeuralNetworksExecution_create(compilation, &execution));
  check(ANeuralNetworksExecution_setInput(execution, 0, NULL, x, sizeof(x)));
  check(ANeuralNetworksExecution_setOutput(execution, 0, NULL, y, sizeof(y)));
  check(ANeuralNetworksExecution_compute(execution));
  printf("y = %g, %g\n", y[0], y[1]);

  ANeuralNetworksExecution_free(execution);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return 0;
}
