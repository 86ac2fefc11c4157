// The asynchronous instructions of NVIDIA's compute capability 9.0, for multiply_warp_groups.cl.
// programs.py explains SM_90A. Places in local memory are byte addresses.
//
// A tile there has rows of 64 halves. Vector v of row r lies in place v ^ r % 8 of that row.

#define ROW_BYTES 128

// OpenCL's own declarations allow only 48 KB.
#define DECLARE_TILES(address, bytes)                                                 \
    uint address = 0;                                                                 \
    __asm__ volatile(SM_90A ".shared .align 1024 .b8 tiles[%1]; mov.u32 %0, tiles;\n" \
                     : "+r"(address)                                                  \
                     : "n"(bytes))

// Unless `exists`, it reads nothing and writes zeros.
#define START_COPY(to, from, exists)                                                       \
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), \
                     "r"((exists) ? 16 : 0)                                                \
                     : "memory")

#define PREFETCH(from) __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(from))

#define STORE_VECTOR(to, v)                                                                     \
    __asm__ volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(v.x), "r"(v.y), \
                     "r"(v.z), "r"(v.w)                                                         \
                     : "memory")

#define END_BATCH_OF_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")

// Waits until no more than `pending` batches are under way.
#define AWAIT_COPIES(pending) \
    __asm__ volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(pending) : "memory")

// Its fields are the address, the distance between groups of eight rows, and the swizzle.
INLINE ulong tile_descriptor(uint address) {
    return (address & 0x3FFFF) >> 4 | 1ul << 16 | (ulong)(8 * ROW_BYTES >> 4) << 32 | 1ul << 62;
}

// Four warps add the products of 64 rows at `left` and TILE_COLUMNS rows at `right` to `sums`. Warp
// w has rows 16w to 16w + 15. Of each 8 columns, a lane has two neighbours from 2 * (lane % 4): in
// row lane / 4, and then in the row eight below.
#define START_PRODUCTS(left, right)                                                             \
    __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;\n" : SUMS : : "memory");                 \
    UNROLL for (int k = 0; k < 4; ++k)                                                          \
        __asm__ volatile(SM_90A MULTIPLY "\n"                                                   \
                         : SUMS                                                                 \
                         : "l"(tile_descriptor(left) + 2 * k), "l"(tile_descriptor(right) + 2 * k)); \
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;\n" ::: "memory")

#define AWAIT_PRODUCTS() __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;\n" : SUMS : : "memory")
