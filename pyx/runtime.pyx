"""What the processor and the OpenMP runtime offer. Built for the baseline, so safe to import."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #define omp_get_num_places() 0
    #define omp_get_place_num_procs(place) 0
    #endif
    """
    bint HAS_AVX2, HAS_AVX512
    int OPENMP_VERSION
    int omp_get_max_threads()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)


def instruction_sets():
    """The instruction sets that this processor runs, slowest first."""
    return ("baseline", "avx2", "avx512")[:3 if HAS_AVX2 and HAS_AVX512 else 2 if HAS_AVX2 else 1]


def openmp_version():
    """The OpenMP standard's date as yyyymm, or 0 for a build without it."""
    return OPENMP_VERSION


def openmp_threads():
    return omp_get_max_threads()


def bound_cpus():
    """The CPUs to which OMP_PLACES, GOMP_CPU_AFFINITY and the like bind the threads, or 0."""
    return sum([omp_get_place_num_procs(place) for place in range(omp_get_num_places())])
