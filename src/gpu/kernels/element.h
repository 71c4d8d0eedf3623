/* Elements whose type is known only at run time. */
#ifndef HD_GPU_KERNELS_ELEMENT_H
#define HD_GPU_KERNELS_ELEMENT_H

enum {
    HD_AS_FLOAT,
    HD_AS_BOOL,
    HD_AS_INT8,
    HD_AS_UINT8,
    HD_AS_INT16,
    HD_AS_UINT16,
    HD_AS_INT32,
    HD_AS_UINT32,
    HD_AS_INT64
};

#ifdef HD_IN_KERNEL

/* These two are for any type but HD_AS_FLOAT. */
FUNCTION int64_t read_whole(GLOBAL const char *from, int at, int type) {
    if (type == HD_AS_INT64)
        return ((GLOBAL const int64_t *)from)[at];
    if (type >= HD_AS_INT32) {
        int32_t bits = ((GLOBAL const int32_t *)from)[at];
        return type == HD_AS_INT32 ? (int64_t)bits : (int64_t)(uint32_t)bits;
    }
    if (type >= HD_AS_INT16) {
        int16_t bits = ((GLOBAL const int16_t *)from)[at];
        return type == HD_AS_INT16 ? (int64_t)bits : (int64_t)(uint16_t)bits;
    }
    int8_t bits = ((GLOBAL const int8_t *)from)[at];
    return type == HD_AS_BOOL   ? (int64_t)(bits != 0)
           : type == HD_AS_INT8 ? (int64_t)bits
                                : (int64_t)(uint8_t)bits;
}

FUNCTION void write_whole(GLOBAL char *to, int at, int type, int64_t value) {
    if (type == HD_AS_INT64)
        ((GLOBAL int64_t *)to)[at] = value;
    else if (type >= HD_AS_INT32)
        ((GLOBAL uint32_t *)to)[at] = (uint32_t)value;
    else if (type >= HD_AS_INT16)
        ((GLOBAL uint16_t *)to)[at] = (uint16_t)value;
    else
        ((GLOBAL uint8_t *)to)[at] = (uint8_t)(type == HD_AS_BOOL ? value != 0 : value);
}

/* An element of 1, 2, 4, 8 or 16 bytes. */
FUNCTION void move_element(GLOBAL char *to, int to_at, GLOBAL const char *from, int from_at, int bytes) {
    if (bytes == 4)
        ((GLOBAL int32_t *)to)[to_at] = ((GLOBAL const int32_t *)from)[from_at];
    else if (bytes == 16)
        ((GLOBAL int4 *)to)[to_at] = ((GLOBAL const int4 *)from)[from_at];
    else if (bytes == 8)
        ((GLOBAL int64_t *)to)[to_at] = ((GLOBAL const int64_t *)from)[from_at];
    else if (bytes == 2)
        ((GLOBAL int16_t *)to)[to_at] = ((GLOBAL const int16_t *)from)[from_at];
    else
        to[to_at] = from[from_at];
}

#endif
#endif
