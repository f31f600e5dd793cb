// cuBLASLt, whose matrices are column-major.

#include "simulator.h"

struct Layout {
    Type type;
    long rows, columns, step;
    int count = 1;
    long batch_step;
};
struct Operation {
    int transposes[2], epilogue = 1;
    void *bias;
    bool is_tf32;
};
struct Choice {
    long algorithm[8];
    size_t workspace;
    int state;
};

constexpr int NOT_SUPPORTED = 15, BIAS = 4;
constexpr size_t WORKSPACE = 1000;

template <class T> static int set(T &field, const void *value, size_t bytes) {
    return REQUIRE(bytes == sizeof field), memcpy(&field, value, bytes), 0;
}

static double element(const void *data, const Layout &of, bool is_transposed, int matrix, long row,
                      long column) {
    if (is_transposed) std::swap(row, column);
    REQUIRE(row < of.rows && column < of.columns);
    return load(data, of.type, matrix * of.batch_step + column * of.step + row);
}

extern "C" {
size_t cublasLtGetVersion() { return 120405; }
const char *cublasLtGetStatusName(int) { return "CUBLAS_STATUS_NOT_SUPPORTED"; }
int cublasLtCreate(void **out) {
    MAY_REFUSE(NOT_SUPPORTED);
    return *out = out, 0;
}
int cublasLtMatrixLayoutCreate(Layout **out, int type, long rows, long columns, long step) {
    return REQUIRE(step >= rows),
           *out = new Layout{type == 14 ? BF16 : Type(type), rows, columns, step}, 0;
}
int cublasLtMatrixLayoutSetAttribute(Layout *layout, int attribute, void *value, size_t bytes) {
    return attribute == 5 ? set(layout->count, value, bytes)
                          : (REQUIRE(attribute == 6), set(layout->batch_step, value, bytes));
}
int cublasLtMatrixLayoutDestroy(Layout *layout) { return delete layout, 0; }
int cublasLtMatmulDescCreate(Operation **out, int compute, int scale) {
    return REQUIRE((compute == 70) == (scale == F64)),
           *out = new Operation{{}, 1, nullptr, compute == 77}, 0;
}
int cublasLtMatmulDescSetAttribute(Operation *operation, int attribute, void *value, size_t bytes) {
    if (attribute == 8) return set(operation->bias, value, bytes);
    return set(attribute == 7 ? operation->epilogue : operation->transposes[attribute - 3], value,
               bytes);
}
int cublasLtMatmulDescDestroy(Operation *operation) { return delete operation, 0; }
int cublasLtMatmulPreferenceCreate(unsigned **out) { return *out = new unsigned(256), 0; }
int cublasLtMatmulPreferenceSetAttribute(unsigned *alignment, int attribute, void *value,
                                         size_t bytes) {
    return attribute == 1 ? (REQUIRE(bytes == 8), 0) : set(*alignment, value, bytes);
}
int cublasLtMatmulPreferenceDestroy(unsigned *alignment) { return delete alignment, 0; }

// It has no bias for doubles, so that the way around is tried too.
int cublasLtMatmulAlgoGetHeuristic(void *, Operation *operation, Layout *a, Layout *, Layout *,
                                   Layout *, unsigned *alignment, int, Choice *out, int *found) {
    if (operation->epilogue == BIAS && a->type == F64) return NOT_SUPPORTED;
    if (a->count > 65535 || (a->type == BF16 && architecture() < 80)) return NOT_SUPPORTED;
    MAY_REFUSE(NOT_SUPPORTED);
    return *out = {{*alignment}, WORKSPACE}, *found = 1, 0;
}

int cublasLtMatmul(void *, Operation *operation, void *alpha, void *a, Layout *of_a, void *b,
                   Layout *of_b, void *beta, void *c, Layout *, void *d, Layout *of_d,
                   long *alignment, void *workspace, size_t bytes, Stream *stream) {
    MAY_REFUSE(NOT_SUPPORTED);
    REQUIRE(bytes >= WORKSPACE && is_on_gpu(workspace, bytes) &&
            ((size_t)a | (size_t)b | (size_t)d) % *alignment == 0);
    return enqueue(stream, [=, op = *operation, A = *of_a, B = *of_b, D = *of_d,
                            scale = factor(alpha, of_d->type), kept = factor(beta, of_d->type)] {
        const long depth = op.transposes[0] ? A.rows : A.columns;
        REQUIRE(depth == (op.transposes[1] ? B.columns : B.rows));
        std::vector<double> rows(D.rows * depth), columns(D.columns * depth);
        for (int matrix = 0; matrix < D.count; ++matrix) {
            for (long k = 0; k < depth; ++k) {
                for (long i = 0; i < D.rows; ++i)
                    rows[i * depth + k] = element(a, A, op.transposes[0], matrix, i, k);
                for (long i = 0; i < D.columns; ++i)
                    columns[i * depth + k] = element(b, B, op.transposes[1], matrix, k, i);
            }
            for (auto *values : {&rows, &columns})
                for (double &value : *values) value = op.is_tf32 ? as_tf32(value) : value;
            for (long row = 0; row < D.rows; ++row)
                for (long column = 0; column < D.columns; ++column) {
                    double sum = scale * dot(&rows[row * depth], &columns[column * depth], depth);
                    if (kept) sum += kept * element(c, D, false, matrix, row, column);
                    store(d, D.type, matrix * D.batch_step + column * D.step + row,
                          sum + (op.epilogue == BIAS ? load(op.bias, D.type, row) : 0));
                }
        }
    });
}
}
