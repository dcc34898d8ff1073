// A minimal grpc++ server that answers every Get with the bytes of a file.
//
//   grpc-peer async|callback FILE      prints its port on loopback
#include <fstream>
#include <grpcpp/grpcpp.h>
#include <iostream>
#include <iterator>

#include "stored.grpc.pb.h"

namespace {

// Calls that are asked for ahead of time, so that none waits to be matched.
constexpr int kPostedCalls = 1024;

std::string stored;

class CallbackService final : public bench::Stored::CallbackService {
    grpc::ServerUnaryReactor *Get(grpc::CallbackServerContext *context, const bench::GetRequest *,
                                  bench::GetResponse *response) override {
        response->set_value(stored);
        grpc::ServerUnaryReactor *reactor = context->DefaultReactor();
        reactor->Finish(grpc::Status::OK);
        return reactor;
    }
};

class AsyncCall {
  public:
    AsyncCall(bench::Stored::AsyncService *service, grpc::ServerCompletionQueue *queue)
        : service_(service), queue_(queue) {
        service->RequestGet(&context_, &request_, &writer_, queue, queue, this);
    }

    void Proceed(bool ok) {
        if (finishing_ || !ok) {
            delete this;
            return;
        }
        new AsyncCall(service_, queue_);
        finishing_ = true;
        bench::GetResponse response;
        response.set_value(stored);
        writer_.Finish(response, grpc::Status::OK, this);
    }

  private:
    bench::Stored::AsyncService *service_;
    grpc::ServerCompletionQueue *queue_;
    grpc::ServerContext context_;
    bench::GetRequest request_;
    grpc::ServerAsyncResponseWriter<bench::GetResponse> writer_{&context_};
    bool finishing_ = false;
};

} // namespace

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    bool async = std::string(argv[1]) == "async";
    std::ifstream file(argv[2], std::ios::binary);
    stored.assign(std::istreambuf_iterator<char>(file), {});

    CallbackService callback_service;
    bench::Stored::AsyncService async_service;
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(async ? static_cast<grpc::Service *>(&async_service)
                                  : &callback_service);
    auto queue = async ? builder.AddCompletionQueue() : nullptr;
    auto server = builder.BuildAndStart();
    std::cout << port << std::endl;
    if (!async)
        server->Wait();

    for (int i = 0; i < kPostedCalls; i++)
        new AsyncCall(&async_service, queue.get());
    void *tag;
    bool ok;
    while (queue->Next(&tag, &ok))
        static_cast<AsyncCall *>(tag)->Proceed(ok);
}
