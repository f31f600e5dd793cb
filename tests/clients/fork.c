/* `fork` while pushed work is pending and another thread waits for it. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"

static struct Completion {
  void (*call)(void *engine, void *work, const void *error);
  void *engine, *work;
} completion;
static NDArrayHandle array;

static void start(void *context, void *on_complete, void *parameter) {
  (void)context, (void)parameter;
  completion = *(struct Completion *)on_complete;
}

static void *wait_for_the_array(void *unused) {
  CHECK(holds(array, 1, (float[]){2}));
  return unused;
}

int main(void) {
  int cpu[] = {CPU, 0}, status;
  pthread_t waiter;
  void *data;
  array = matrix(0, 1, (float[]){1});
  OK(MXEnginePushAsyncND(start, NULL, NULL, cpu, NULL, 0, &array, 1, NULL, 0, "work", false));
  OK(pthread_create(&waiter, NULL, wait_for_the_array, NULL));
  usleep(100000);
  if (fork() == 0) {
    /* Nothing will complete the work here. */
    REFUSED(MXNDArrayWaitToRead(array), "forked while pushed work");
    OK(MXNDArraySyncCopyFromCPU(array, (float[]){3}, 1));
    CHECK(holds(array, 1, (float[]){3}));
    _exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0);
  OK(MXNDArrayGetData(array, &data));
  *(float *)data = 2;
  completion.call(completion.engine, completion.work, NULL);
  OK(pthread_join(waiter, NULL));
}
