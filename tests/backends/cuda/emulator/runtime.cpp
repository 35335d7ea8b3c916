// Runs a grid on the CPU: one block after another, and a block's threads as fibers that take turns
// at barriers. Shared memory starts as NaN and has exactly the size that the launch asked for.
//
// Under ThreadSanitizer (-DTHREAD_SANITIZER) each fiber counts as a thread, and only __syncthreads
// and __syncwarp order their memory, as on a GPU. This file itself is never instrumented.

#include <ucontext.h>

#include <cstdlib>
#include <cstring>

#define RUNTIME
#include "device.h"

#ifdef THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#else
static void __tsan_acquire(void*) {}
static void __tsan_release(void*) {}
static void* __tsan_create_fiber(unsigned) { return nullptr; }
static void* __tsan_get_current_fiber() { return nullptr; }
static void __tsan_switch_to_fiber(void*, unsigned) {}
static const unsigned __tsan_switch_to_fiber_no_sync = 0;
#endif

Axis threadIdx, blockIdx, gridDim;

namespace {

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 1 << 18;

struct Fiber {
    void* registers[5];
    void* sanitizer;
    bool started;
};

// Rounds alternate between two of everything, since a thread may run ahead into the next one.
struct Barrier {
    unsigned arrived, round;
    char clocks[2];
};

struct Warp {
    Barrier barrier;
    double slots[2][32][3];
};

Fiber fibers[MAX_THREADS], host;
Warp warps[MAX_THREADS / 32];
Barrier block;
bool finished[MAX_THREADS];
unsigned threads, running, idle_turns;
Entry entry;
const unsigned long long* arguments;
void* shared;
const char* fault;
char block_begins, block_ends;

void thread_main();

// swapcontext would make a system call at every switch, so a context serves only to start a fiber.
__attribute__((noinline)) void resume(Fiber& fiber) {
    if (fiber.started) {
        __tsan_switch_to_fiber(fiber.sanitizer, __tsan_switch_to_fiber_no_sync);
        __builtin_longjmp(fiber.registers, 1);
    }
    static ucontext_t context;
    static char stacks[MAX_THREADS][STACK_BYTES];
    getcontext(&context);
    context.uc_stack = {stacks[&fiber - fibers], 0, STACK_BYTES};
    makecontext(&context, thread_main, 0);
    fiber.started = true;
    __tsan_switch_to_fiber(fiber.sanitizer, __tsan_switch_to_fiber_no_sync);
    setcontext(&context);
}

__attribute__((noinline)) void switch_fibers(Fiber& from, Fiber& to) {
    if (&from != &to && !__builtin_setjmp(from.registers)) resume(to);
}

// Hands over to the next unfinished thread among the `span` that wait together.
void yield(unsigned span) {
    unsigned self = threadIdx.x, base = self / span * span, next = self;
    if (++idle_turns > 64 * threads)
        fault = "some threads wait at a barrier that others never reach";
    if (fault || !running) return switch_fibers(fibers[self], host);
    do next = base + (next + 1 - base) % span;
    while (finished[next]);
    threadIdx.x = next;
    switch_fibers(fibers[self], fibers[next]);
}

void wait_at(Barrier& barrier, unsigned span, bool orders_memory) {
    unsigned round = barrier.round;
    if (orders_memory) __tsan_release(barrier.clocks + round % 2);
    if (++barrier.arrived == span) barrier.arrived = idle_turns = 0, barrier.round++;
    while (barrier.round == round) yield(span);
    if (orders_memory) __tsan_acquire(barrier.clocks + round % 2);
}

void thread_main() {
    for (;;) {
        __tsan_acquire(&block_begins);
        entry(arguments);
        __tsan_release(&block_ends);
        finished[threadIdx.x] = true;
        running--, idle_turns = 0;
        yield(threads);
    }
}

// Waits for the warp, and returns every lane's bytes. Like a shuffle, it orders no other memory.
typedef double Slot[3];
const Slot* exchange(const void* mine, unsigned bytes) {
    Warp& warp = warps[threadIdx.x / 32];
    Slot* slots = warp.slots[warp.barrier.round % 2];
    for (unsigned j = 0; j < bytes / 4; j++)
        ((volatile unsigned*)slots[threadIdx.x % 32])[j] = ((const unsigned*)mine)[j];
    wait_at(warp.barrier, 32, false);
    return slots;
}

float tf32(float value) {
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, value) & 0xFFFFE000u);
}

}  // namespace

void* shared_memory() { return shared; }
void __syncthreads() { wait_at(block, threads, true); }
void __syncwarp() { wait_at(warps[threadIdx.x / 32].barrier, 32, true); }

void read_lane(void* value, unsigned bytes, unsigned lane) {
    const unsigned* theirs = (const unsigned*)exchange(value, bytes)[lane];
    for (unsigned j = 0; j < bytes / 4; j++) ((volatile unsigned*)value)[j] = theirs[j];
}

unsigned __match_any_sync(unsigned, int value) {
    auto lanes = exchange(&value, sizeof value);
    unsigned alike = 0;
    for (unsigned lane = 0; lane < 32; lane++) alike |= (*(const int*)lanes[lane] == value) << lane;
    return alike;
}

// The fragments' layouts are those of CUTLASS's traits for these instructions.
void mma_m16n8k8(float* c, const float* a, const float* b) {
    float mine[6] = {tf32(a[0]), tf32(a[1]), tf32(a[2]), tf32(a[3]), tf32(b[0]), tf32(b[1])};
    auto lanes = (const float(*)[6])exchange(mine, sizeof mine);
    unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int j = 0; j < 4; j++) {
        double sum = c[j];
        for (int k = 0; k < 8; k++)
            sum += (double)lanes[4 * g + k % 4][j / 2 + k / 4 * 2] *
                   lanes[4 * (2 * t + j % 2) + k % 4][4 + k / 4];
        c[j] = sum;
    }
}

void mma_m8n8k4(double* c, double a, double b) {
    double mine[2] = {a, b};
    const Slot* lanes = exchange(mine, sizeof mine);
    unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int j = 0; j < 2; j++)
        for (int k = 0; k < 4; k++) c[j] += lanes[4 * g + k][0] * lanes[4 * (2 * t + j) + k][1];
}

const char* launch(Entry kernel, const unsigned long long* words, unsigned blocks,
                   unsigned block_size, unsigned shared_bytes, unsigned first, unsigned stop) {
    entry = kernel, arguments = words, gridDim.x = blocks, threads = block_size, fault = nullptr;
    host.started = true, host.sanitizer = __tsan_get_current_fiber();
    for (unsigned thread = 0; thread < threads; thread++)
        if (!fibers[thread].sanitizer) fibers[thread].sanitizer = __tsan_create_fiber(0);
    for (blockIdx.x = first; blockIdx.x < stop && !fault; blockIdx.x++) {
        shared = memset(malloc(shared_bytes), 0xFF, shared_bytes);
        for (unsigned thread = 0; thread < threads; thread++) finished[thread] = false;
        running = threads, idle_turns = threadIdx.x = 0;
        __tsan_release(&block_begins);
        switch_fibers(host, fibers[0]);
        __tsan_acquire(&block_ends);
        free(shared);
    }
    if (fault) {  // the fibers are stuck in the middle of a kernel
        for (Fiber& fiber : fibers) fiber.started = false;
        for (Warp& warp : warps) warp.barrier = {};
        block = {};
    }
    return fault;
}
