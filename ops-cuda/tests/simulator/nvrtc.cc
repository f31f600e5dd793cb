// NVRTC: saves the source in SIMULATOR_FOLDER, where NVIDIA's own compiler is tried on it later,
// and builds it as a library for the CPU.

#include <unistd.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <mutex>
#include <regex>
#include <sstream>

#include "simulator.h"

struct Program {
    std::string source, log, library;
    std::vector<std::string> exports;
    std::deque<std::string> symbols;
};

static std::string as_cpp(const Program &program) {
    std::string source = program.source, described;
    const std::pair<std::string, std::string> assembly[] = {
        {R"(asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));)",
         "wide = __builtin_bit_cast(_Float16, x.bits);"},
        {R"(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));)",
         "bits = __builtin_bit_cast(u16, (_Float16)wide);"},
    };
    for (auto &[ptx, cpp] : assembly) {
        if (size_t place = source.find(ptx); place != source.npos)
            source.replace(place, ptx.size(), cpp);
    }
    const auto describe = [&](const std::string &symbol, const std::string &kernel) {
        described += "extern \"C\" const Kernel described_" + symbol + " = describe<&" + kernel +
                     ">(&" + kernel + ");\n";
    };
    static const std::regex kernel(R"((?:KERNEL|"C" __global__ void) (\w+)\()");
    for (std::sregex_iterator found(source.begin(), source.end(), kernel), end; found != end;
         ++found)
        describe((*found)[1], (*found)[1]);
    for (size_t i = 0; i < program.exports.size(); ++i)
        describe(program.symbols[i], program.exports[i]);
    return source + "\n" + described;
}

extern "C" {
int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 4, 0; }
int nvrtcGetNumSupportedArchs(int *out) { return *out = 1, 0; }
int nvrtcGetSupportedArchs(int *out) { return *out = 90, 0; }
int nvrtcCreateProgram(Program **out, const char *source) { return *out = new Program{source}, 0; }
int nvrtcDestroyProgram(Program **program) { return delete *program, 0; }
int nvrtcGetProgramLogSize(Program *program, size_t *out) {
    return *out = program->log.size() + 1, 0;
}
int nvrtcGetProgramLog(Program *program, char *out) { return strcpy(out, program->log.c_str()), 0; }
int nvrtcGetCUBINSize(Program *program, size_t *out) {
    return *out = program->library.size() + 1, 0;
}
int nvrtcGetCUBIN(Program *program, char *out) { return strcpy(out, program->library.c_str()), 0; }

int nvrtcAddNameExpression(Program *program, const char *name) {
    program->symbols.push_back("export" + std::to_string(program->exports.size()));
    return program->exports.push_back(name), 0;
}

int nvrtcGetLoweredName(Program *program, const char *name, const char **out) {
    const auto &exports = program->exports;
    return *out = program->symbols
                      .at(std::find(exports.begin(), exports.end(), name) - exports.begin())
                      .c_str(),
           0;
}

int nvrtcCompileProgram(Program *program, int, const char **) {
    static std::mutex lock;
    const std::lock_guard held(lock);
    const std::string folder = getenv("SIMULATOR_FOLDER");
    const std::string stem =
        folder + "/" + std::to_string(std::hash<std::string>()(program->source));
    program->library = stem + ".so";
    if (!is_idle && access(program->library.c_str(), F_OK)) {
        std::ofstream(stem + ".cc") << as_cpp(*program);
        // The shell gets the paths as variables, so that they stay text.
        setenv("SIMULATOR_STEM", stem.c_str(), 1);
        if (system(
                R"(c++ -std=c++17 -w -shared -fPIC -fno-builtin -fno-gnu-unique -Wl,-Bsymbolic -nostdlib -fno-exceptions \
                -fno-threadsafe-statics -include "$SIMULATOR_FOLDER/cuda_on_cpu.h" "$SIMULATOR_STEM.cc" -o "$SIMULATOR_STEM.so" \
                "$SIMULATOR_FOLDER/libcuda.so" -lm -lgcc 2>"$SIMULATOR_STEM.log")")) {
            program->log = (std::stringstream() << std::ifstream(stem + ".log").rdbuf()).str();
            return 6;
        }
    }
    std::ofstream(stem + ".cu") << program->source;
    return 0;
}
}
