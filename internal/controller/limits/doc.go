// Package limits decides how much work runs at once: the lock on each instance, the semaphore of each
// broker, the memory budget for large inputs, and the worker queue.
//
// Nothing here blocks a worker. An object that cannot go on is put in line and its reconcile ends. It is
// enqueued again when it is first in line. A crash loses only the lines, which fill again as the new
// process reconciles every object.
package limits
