// Streams from a model that a node sells. Usage: Stream NODE_URL/v1
import Aioum
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

let base = CommandLine.arguments.dropFirst().first ?? "http://127.0.0.1:8546/v1"
let chat = #"{"model": "any", "stream": true, "messages": [{"role": "user", "content": "pay per call"}]}"#
var request = URLRequest(url: URL(string: base + "/chat/completions")!)
request.httpMethod = "POST"
request.httpBody = Data(chat.utf8)
request.setValue("application/json", forHTTPHeaderField: "Content-Type")

let agent = try await Agent(network: "devnet", budget: "5 USDC")
let response = try await agent.request(request)
for try await part in response { FileHandle.standardOutput.write(part) }
print("HTTP", response.status, "for", response.bill.price)
try await agent.close()
