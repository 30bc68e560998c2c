// Stands in for libcudart, libcuda and libcublas in a program that runs on the emulator.
//
// Each call does its work before it returns. This side unpacks CUDA's structs, copies memory and keeps streams; what
// needs the emulator is asked of the Python process that started the program (see ../device.py).
#include "requests.h"

#include "device.h"
#include "streams.h"
#include "memory.h"
#include "kernels.h"
#include "driver.h"
#include "blas.h"
