import AioumCore
import Foundation

/// Starts a native method without blocking, and awaits its value. Cancelling the task cancels it.
func finish<Value>(_ start: (_ waitMs: UInt32) throws -> RawProgress) async throws -> Value {
    try Task.checkCancellation()
    var progress = try start(0)
    if case .pending(let task) = progress {
        await withTaskCancellationHandler {
            await withCheckedContinuation { continuation in
                if !task.listen(listener: Listener(continuation)) { continuation.resume() }
            }
        } onCancel: {
            task.cancel()
        }
        guard let ended = try task.wait(waitMs: 0) else { throw CancellationError() }
        progress = ended
    }
    guard let value = progress.value as? Value else {
        throw AioumError.Internal(message: "expected \(Value.self), not \(progress)")
    }
    return value
}

extension RawProgress {
    fileprivate var value: Any {
        switch self {
        case .pending(let task): task
        case .called(let value): value
        case .found(let value): value
        case .tried(let value): value
        case .polled(let value): value
        case .counted(let value): value
        case .connected(let value): value
        case .closed(let value): value
        case .responded(let value): value
        case .numbered(let value): value
        case .judged(let value): value
        }
    }
}

private final class Listener: TaskListener {
    private let continuation: CheckedContinuation<Void, Never>

    init(_ continuation: CheckedContinuation<Void, Never>) {
        self.continuation = continuation
    }

    func ended() {
        continuation.resume()
    }
}

extension RawSigner {
    static func wrapping(_ signer: any Signer) throws -> RawSigner {
        if let key = signer as? LocalSigner { return .withKey(key: key) }
        return try .withWallet(address: signer.address, wallet: Wallet(signer))
    }
}

private final class Wallet: RawWallet {
    private let signer: any Signer

    init(_ signer: any Signer) {
        self.signer = signer
    }

    func sign(request: SigningRequest, reply: SigningReply) {
        Task {
            do {
                reply.accept(signature: try await signer.sign(request))
            } catch {
                reply.decline(reason: (error as? LocalizedError)?.errorDescription ?? "\(error)")
            }
        }
    }
}
