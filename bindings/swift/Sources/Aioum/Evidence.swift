import AioumCore
import Foundation

extension CallResult {
    /// Writes the request, this result and its receipt to a new file that only its owner can read.
    public func saveEvidence(to file: URL) throws {
        try rawSaveEvidence(path: file.path)
    }
}

extension Response {
    /// The same for an HTTP request, without its headers. `body` is all that was read, to its end.
    public func saveEvidence(to file: URL, body: Data) throws {
        try raw.body.rawSaveEvidence(body: body, path: file.path)
    }
}
