//! Evidence files, for C.

use super::{agent::aioum_result, boundary::*, http::aioum_response, status::aioum_status};

/// Agent layer. Writes the request, the result and the node's receipt to a new file that only its
/// owner can read, for `aioum evidence verify` and for a dispute.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_result_save_evidence(
    result: Option<&aioum_result>,
    path: aioum_str,
) -> aioum_status {
    guard(|| required("result", result)?.call.0.raw_save_evidence(path.text("path")?))
}

/// Agent layer. The same for an HTTP request. `body` is all that was read, to its end.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_response_save_evidence(
    response: Option<&aioum_response>,
    body: aioum_slice,
    path: aioum_str,
) -> aioum_status {
    guard(|| {
        let (body, path) = (body.bytes("body")?, path.text("path")?);
        required("response", response)?.0.body.raw_save_evidence(body, path)
    })
}
