// Repeats the launches in a file, under a sanitizer. Each array gets an allocation of its exact
// size.
//
// A launch is a line "library entry blocks threads shared_bytes arguments", then for each argument
// two 64-bit words: an array's size followed by its bytes, or 0 and a scalar.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#define RUNTIME
#include "device.h"

int main(int, char** command) {
    FILE* file = fopen(command[1], "rb");
    char library[4096], name[256];
    unsigned blocks, threads, shared_bytes, count, launches = 0;
    while (fscanf(file, "%4095[^\t]\t%255s %u %u %u %u", library, name, &blocks, &threads,
                  &shared_bytes, &count) == 6) {
        fgetc(file);
        unsigned long long sizes[32], words[32];
        for (unsigned j = 0; j < count; j++) {
            if (fread(sizes + j, 8, 1, file) + fread(words + j, 8, 1, file) != 2) return 2;
            if (!sizes[j]) continue;
            words[j] = (unsigned long long)malloc(sizes[j]);
            if (fread((void*)words[j], sizes[j], 1, file) != 1) return 2;
        }
        Entry entry = (Entry)dlsym(dlopen(library, RTLD_NOW), name);
        const char* fault = entry ? launch(entry, words, blocks, threads, shared_bytes, 0, blocks)
                                  : "not found";
        if (fault) return fprintf(stderr, "%s: %s\n", name, fault), 3;
        for (unsigned j = 0; j < count; j++)
            if (sizes[j]) free((void*)words[j]);
        launches++;
    }
    printf("%u launches\n", launches);
}
