#include "gpu/image.h"

#ifdef GPU_IMAGE_FILE
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl gpu_image\n"
        ".hidden gpu_image\n"
        "gpu_image: .incbin \"" GPU_IMAGE_FILE "\"\n"
        ".popsection");
#else
_Alignas(16) const char gpu_image[16] = "";
#endif
