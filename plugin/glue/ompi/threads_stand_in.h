/* Open MPI 5's headers include those of its threads component, which Debian does not install. This gives them what
 * they need of the pthreads one: its types, and thin calls of the POSIX functions. */
#ifndef THREADS_STAND_IN_H
#define THREADS_STAND_IN_H

#include <pthread.h>
#include <sched.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;
typedef pthread_key_t opal_tsd_key_t;

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define OPAL_THREAD_INTERNAL_COND_INITIALIZER PTHREAD_COND_INITIALIZER

#define opal_thread_internal_mutex_init(mutex, recursive) pthread_mutex_init(mutex, NULL)
#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) != 0)
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_mutex_destroy pthread_mutex_destroy
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, NULL)
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_thread_internal_cond_destroy pthread_cond_destroy
#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key))

static inline void opal_thread_yield(void)
{
    sched_yield();
}

#endif
