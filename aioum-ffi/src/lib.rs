//! libaioum: AIOUM for Python, Swift and C.
