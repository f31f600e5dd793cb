// NVRTC: saves the source in SIMULATOR_FOLDER, where NVIDIA's own compiler is tried on it later,
// and builds it as a library for the CPU.

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <mutex>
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
    for (const std::string marker : {"KERNEL ", "\"C\" __global__ void "}) {
        for (size_t at = 0; (at = source.find(marker, at)) != source.npos;) {
            at += marker.size();
            const size_t end = source.find_first_of(" (\n", at);
            if (source[end] == '(')
                describe(source.substr(at, end - at), source.substr(at, end - at));
        }
    }
    for (size_t i = 0; i < program.exports.size(); ++i)
        describe(program.symbols[i], program.exports[i]);
    return source + "\n" + described;
}

extern "C" {
int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 4, 0; }
const char *nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcGetNumSupportedArchs(int *out) { return *out = 1, 0; }
int nvrtcGetSupportedArchs(int *out) { return *out = architecture(), 0; }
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
    std::string flags;
    if (getenv("SIMULATOR_FUSES")) flags += " -O2 -march=native -ffp-contract=fast";
    else flags += " -ffp-contract=off";
    if (getenv("SIMULATOR_COUNTS_READS"))
        flags += " -fsanitize=kernel-address --param asan-instrument-writes=0";
    const auto named = [&](const std::string &text) {
        return folder + "/" + std::to_string(std::hash<std::string>()(text));
    };
    // Other processes may be building the same source.
    const std::string own = folder + "/process" + std::to_string(getpid());
    program->library = named(flags + program->source) + ".so";
    if (!is_idle && access(program->library.c_str(), F_OK)) {
        std::ofstream(own + ".cc") << as_cpp(*program);
        // The shell gets the paths as variables, so that they stay text.
        setenv("SIMULATOR_STEM", own.c_str(), 1);
        const std::string command =
            "c++" + flags + R"( -std=c++17 -w -pipe -shared -fPIC -fno-builtin \
            -fno-gnu-unique -Wl,-Bsymbolic -nostdlib -fno-exceptions -fno-threadsafe-statics \
            -include "$SIMULATOR_FOLDER/cuda_on_cpu.h" "$SIMULATOR_STEM.cc" -o "$SIMULATOR_STEM.so" \
            "$SIMULATOR_FOLDER/driver/libcuda.so.1" -lm -lgcc 2>"$SIMULATOR_STEM.log")";
        if (system(command.c_str())) {
            program->log = (std::stringstream() << std::ifstream(own + ".log").rdbuf()).str();
            return 6;
        }
        rename((own + ".so").c_str(), program->library.c_str());
    }
    std::ofstream(own) << program->source;
    return rename(own.c_str(), (named(program->source) + ".cu").c_str());
}
}
