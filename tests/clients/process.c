/* The process as a whole: its threads, its devices, and the profiler's older functions. */
#include <dirent.h>
#include <mxnet/runtime/c_runtime_api.h>
#include <remx.h>

#include "client.h"

static int threads_after_a_large_operator(void) {
  const char *key = "shape", *value = "(2000, 2000)";
  NDArrayHandle *ones = NULL;
  OpHandle op;
  int count = 0, threads = 0;
  OK(NNGetOpHandle("_ones", &op) || MXImperativeInvoke(op, 0, NULL, &count, &ones, 1, &key, &value));
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) threads += task->d_name[0] != '.';
  closedir(tasks);
  return threads;
}

int main(int count, char **arguments) {
  CHECK(count == 2 && RemxVersion()[0] != 0 && sizeof(MXNetValue) == 8);
  OK(MXSetNumOMPThreads(1));
  CHECK(threads_after_a_large_operator() == 1);
  OK(MXSetNumOMPThreads(3));
  CHECK(threads_after_a_large_operator() == 3);
  OK(MXSetNumOMPThreads(2));
  CHECK(threads_after_a_large_operator() == 3);
  OK(MXSetNumOMPThreads(5));
  CHECK(threads_after_a_large_operator() >= 5);
  REFUSED(MXSetNumOMPThreads(0), "cannot use 0 threads");

  uint64_t free_bytes, total_bytes;
  int free_count, total_count;
  REFUSED(MXGetGPUMemoryInformation64(63, &free_bytes, &total_bytes), "cannot use gpu(63)");
  REFUSED(MXGetGPUMemoryInformation(63, &free_count, &total_count), "cannot use gpu(63)");

  const char *keys[] = {"filename", "aggregate_stats"}, *values[] = {arguments[1], "1"}, *table;
  OK(MXSetProfilerConfig(2, keys, values) || MXSetProfilerState(1));
  threads_after_a_large_operator();
  OK(MXProfilePause(1));
  variable("unseen");
  OK(MXDumpProfile(1) || MXAggregateProfileStatsPrint(&table, 0));
  CHECK(strstr(table, "\n_ones ") && strstr(table, "\nNNGetOpHandle "));
  CHECK(!strstr(table, "MXSymbolCreateVariable") && remove(arguments[1]) == 0);
}
