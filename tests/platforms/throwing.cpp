// The first function that remx calls in a library for lib_api.h.

#include <stdexcept>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

extern "C" EXPORT int _opVersion() {
    throw std::out_of_range("out of luck");
}
