// `kjit check` builds this with the flags of the extension, to see which images they ask for and how those are packed.
__global__ void kjit_packed() {}
