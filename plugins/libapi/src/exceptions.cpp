// The `try` and the `throw` that Rust does not have. See exceptions.rs.

#include <stdexcept>
#include <string>

// `caught` gets the exception's text, or null if it is no std::exception.
extern "C" void remx_libapi_try(void (*body)(void*), void* data,
                                void (*caught)(void*, const char*), void* outcome) {
    try {
        body(data);
    } catch (const std::exception& exception) {
        caught(outcome, exception.what());
    } catch (...) {
        caught(outcome, nullptr);
    }
}

extern "C" void remx_libapi_throw(const char* message) {
    throw std::runtime_error(std::string(message));
}
