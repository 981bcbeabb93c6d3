import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

extension Request {
    /// This request for the node, facilitator or RPC endpoint at `server`.
    public func urlRequest(to server: URL) -> URLRequest {
        let path = path()
        var request = URLRequest(url: path.isEmpty ? server : server.appendingPathComponent(path))
        request.httpMethod = "POST"
        request.httpBody = Data(body().utf8)
        request.setValue("application/json", forHTTPHeaderField: "Content-Type")
        return request
    }
}

extension Payer {
    /// Checks what URLSession got for a call or a cancel. After an error the call is still open.
    public func receive(_ request: Request, reply: (Data, URLResponse)) throws -> Answer {
        let response = reply.1 as? HTTPURLResponse
        return try receive(
            request: request, status: UInt16(clamping: response?.statusCode ?? 0),
            receipt: response?.value(forHTTPHeaderField: "aioum-receipt"), body: reply.0)
    }
}
