// Leaves a file as soon as any of its own code runs. It has nothing to do with NCCL.
#include <fcntl.h>

__attribute__((constructor)) static void mark(void) {
    creat("ran", 0666);
}

int main(void) {
    return 0;
}
