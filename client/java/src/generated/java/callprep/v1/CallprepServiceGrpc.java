package callprep.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class CallprepServiceGrpc {

  private CallprepServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "callprep.v1.CallprepService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<callprep.v1.PruneMessagesRequest,
      callprep.v1.PruneMessagesResponse> getPruneMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PruneMessages",
      requestType = callprep.v1.PruneMessagesRequest.class,
      responseType = callprep.v1.PruneMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.PruneMessagesRequest,
      callprep.v1.PruneMessagesResponse> getPruneMessagesMethod() {
    io.grpc.MethodDescriptor<callprep.v1.PruneMessagesRequest, callprep.v1.PruneMessagesResponse> getPruneMessagesMethod;
    if ((getPruneMessagesMethod = CallprepServiceGrpc.getPruneMessagesMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getPruneMessagesMethod = CallprepServiceGrpc.getPruneMessagesMethod) == null) {
          CallprepServiceGrpc.getPruneMessagesMethod = getPruneMessagesMethod =
              io.grpc.MethodDescriptor.<callprep.v1.PruneMessagesRequest, callprep.v1.PruneMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PruneMessages"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("PruneMessages"))
              .build();
        }
      }
    }
    return getPruneMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.PruneJsonRequest,
      callprep.v1.PruneJsonResponse> getPruneJsonMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PruneJson",
      requestType = callprep.v1.PruneJsonRequest.class,
      responseType = callprep.v1.PruneJsonResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.PruneJsonRequest,
      callprep.v1.PruneJsonResponse> getPruneJsonMethod() {
    io.grpc.MethodDescriptor<callprep.v1.PruneJsonRequest, callprep.v1.PruneJsonResponse> getPruneJsonMethod;
    if ((getPruneJsonMethod = CallprepServiceGrpc.getPruneJsonMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getPruneJsonMethod = CallprepServiceGrpc.getPruneJsonMethod) == null) {
          CallprepServiceGrpc.getPruneJsonMethod = getPruneJsonMethod =
              io.grpc.MethodDescriptor.<callprep.v1.PruneJsonRequest, callprep.v1.PruneJsonResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PruneJson"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneJsonRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneJsonResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("PruneJson"))
              .build();
        }
      }
    }
    return getPruneJsonMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.PruneStreamRequest,
      callprep.v1.PruneStreamResponse> getPruneStreamMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PruneStream",
      requestType = callprep.v1.PruneStreamRequest.class,
      responseType = callprep.v1.PruneStreamResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<callprep.v1.PruneStreamRequest,
      callprep.v1.PruneStreamResponse> getPruneStreamMethod() {
    io.grpc.MethodDescriptor<callprep.v1.PruneStreamRequest, callprep.v1.PruneStreamResponse> getPruneStreamMethod;
    if ((getPruneStreamMethod = CallprepServiceGrpc.getPruneStreamMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getPruneStreamMethod = CallprepServiceGrpc.getPruneStreamMethod) == null) {
          CallprepServiceGrpc.getPruneStreamMethod = getPruneStreamMethod =
              io.grpc.MethodDescriptor.<callprep.v1.PruneStreamRequest, callprep.v1.PruneStreamResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PruneStream"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneStreamRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PruneStreamResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("PruneStream"))
              .build();
        }
      }
    }
    return getPruneStreamMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.PrepareCallRequest,
      callprep.v1.PrepareCallResponse> getPrepareCallMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PrepareCall",
      requestType = callprep.v1.PrepareCallRequest.class,
      responseType = callprep.v1.PrepareCallResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.PrepareCallRequest,
      callprep.v1.PrepareCallResponse> getPrepareCallMethod() {
    io.grpc.MethodDescriptor<callprep.v1.PrepareCallRequest, callprep.v1.PrepareCallResponse> getPrepareCallMethod;
    if ((getPrepareCallMethod = CallprepServiceGrpc.getPrepareCallMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getPrepareCallMethod = CallprepServiceGrpc.getPrepareCallMethod) == null) {
          CallprepServiceGrpc.getPrepareCallMethod = getPrepareCallMethod =
              io.grpc.MethodDescriptor.<callprep.v1.PrepareCallRequest, callprep.v1.PrepareCallResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PrepareCall"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PrepareCallRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PrepareCallResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("PrepareCall"))
              .build();
        }
      }
    }
    return getPrepareCallMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.PrepareStreamRequest,
      callprep.v1.PrepareStreamResponse> getPrepareStreamMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PrepareStream",
      requestType = callprep.v1.PrepareStreamRequest.class,
      responseType = callprep.v1.PrepareStreamResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<callprep.v1.PrepareStreamRequest,
      callprep.v1.PrepareStreamResponse> getPrepareStreamMethod() {
    io.grpc.MethodDescriptor<callprep.v1.PrepareStreamRequest, callprep.v1.PrepareStreamResponse> getPrepareStreamMethod;
    if ((getPrepareStreamMethod = CallprepServiceGrpc.getPrepareStreamMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getPrepareStreamMethod = CallprepServiceGrpc.getPrepareStreamMethod) == null) {
          CallprepServiceGrpc.getPrepareStreamMethod = getPrepareStreamMethod =
              io.grpc.MethodDescriptor.<callprep.v1.PrepareStreamRequest, callprep.v1.PrepareStreamResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PrepareStream"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PrepareStreamRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.PrepareStreamResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("PrepareStream"))
              .build();
        }
      }
    }
    return getPrepareStreamMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.AdaptCallRequest,
      callprep.v1.AdaptCallResponse> getAdaptCallMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "AdaptCall",
      requestType = callprep.v1.AdaptCallRequest.class,
      responseType = callprep.v1.AdaptCallResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.AdaptCallRequest,
      callprep.v1.AdaptCallResponse> getAdaptCallMethod() {
    io.grpc.MethodDescriptor<callprep.v1.AdaptCallRequest, callprep.v1.AdaptCallResponse> getAdaptCallMethod;
    if ((getAdaptCallMethod = CallprepServiceGrpc.getAdaptCallMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getAdaptCallMethod = CallprepServiceGrpc.getAdaptCallMethod) == null) {
          CallprepServiceGrpc.getAdaptCallMethod = getAdaptCallMethod =
              io.grpc.MethodDescriptor.<callprep.v1.AdaptCallRequest, callprep.v1.AdaptCallResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "AdaptCall"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.AdaptCallRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.AdaptCallResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("AdaptCall"))
              .build();
        }
      }
    }
    return getAdaptCallMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.ResolveModelRequest,
      callprep.v1.ResolveModelResponse> getResolveModelMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ResolveModel",
      requestType = callprep.v1.ResolveModelRequest.class,
      responseType = callprep.v1.ResolveModelResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.ResolveModelRequest,
      callprep.v1.ResolveModelResponse> getResolveModelMethod() {
    io.grpc.MethodDescriptor<callprep.v1.ResolveModelRequest, callprep.v1.ResolveModelResponse> getResolveModelMethod;
    if ((getResolveModelMethod = CallprepServiceGrpc.getResolveModelMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getResolveModelMethod = CallprepServiceGrpc.getResolveModelMethod) == null) {
          CallprepServiceGrpc.getResolveModelMethod = getResolveModelMethod =
              io.grpc.MethodDescriptor.<callprep.v1.ResolveModelRequest, callprep.v1.ResolveModelResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ResolveModel"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.ResolveModelRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.ResolveModelResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("ResolveModel"))
              .build();
        }
      }
    }
    return getResolveModelMethod;
  }

  private static volatile io.grpc.MethodDescriptor<callprep.v1.ListModelsRequest,
      callprep.v1.ListModelsResponse> getListModelsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListModels",
      requestType = callprep.v1.ListModelsRequest.class,
      responseType = callprep.v1.ListModelsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<callprep.v1.ListModelsRequest,
      callprep.v1.ListModelsResponse> getListModelsMethod() {
    io.grpc.MethodDescriptor<callprep.v1.ListModelsRequest, callprep.v1.ListModelsResponse> getListModelsMethod;
    if ((getListModelsMethod = CallprepServiceGrpc.getListModelsMethod) == null) {
      synchronized (CallprepServiceGrpc.class) {
        if ((getListModelsMethod = CallprepServiceGrpc.getListModelsMethod) == null) {
          CallprepServiceGrpc.getListModelsMethod = getListModelsMethod =
              io.grpc.MethodDescriptor.<callprep.v1.ListModelsRequest, callprep.v1.ListModelsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListModels"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.ListModelsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  callprep.v1.ListModelsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new CallprepServiceMethodDescriptorSupplier("ListModels"))
              .build();
        }
      }
    }
    return getListModelsMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static CallprepServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<CallprepServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<CallprepServiceStub>() {
        @java.lang.Override
        public CallprepServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new CallprepServiceStub(channel, callOptions);
        }
      };
    return CallprepServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static CallprepServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<CallprepServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<CallprepServiceBlockingV2Stub>() {
        @java.lang.Override
        public CallprepServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new CallprepServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return CallprepServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static CallprepServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<CallprepServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<CallprepServiceBlockingStub>() {
        @java.lang.Override
        public CallprepServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new CallprepServiceBlockingStub(channel, callOptions);
        }
      };
    return CallprepServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static CallprepServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<CallprepServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<CallprepServiceFutureStub>() {
        @java.lang.Override
        public CallprepServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new CallprepServiceFutureStub(channel, callOptions);
        }
      };
    return CallprepServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Prunes typed messages: the AI SDK's `pruneMessages()`, with provider rules and a token budget.
     * </pre>
     */
    default void pruneMessages(callprep.v1.PruneMessagesRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PruneMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getPruneMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Prunes JSON: an array of AI SDK messages, or a provider's request body.
     * </pre>
     */
    default void pruneJson(callprep.v1.PruneJsonRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PruneJsonResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getPruneJsonMethod(), responseObserver);
    }

    /**
     * <pre>
     * Prunes one agent run: each request brings the new messages, and may first go back to an earlier
     * point. Its answer says what changed. The outcome always equals that of a unary call with the
     * whole history, under the registry of that moment. An error ends the stream.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<callprep.v1.PruneStreamRequest> pruneStream(
        io.grpc.stub.StreamObserver<callprep.v1.PruneStreamResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getPruneStreamMethod(), responseObserver);
    }

    /**
     * <pre>
     * Turns a provider's request body into the one to send: the alias resolved, its settings and
     * instructions applied, and the history pruned, all under one revision of the config.
     * </pre>
     */
    default void prepareCall(callprep.v1.PrepareCallRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PrepareCallResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getPrepareCallMethod(), responseObserver);
    }

    /**
     * <pre>
     * `PrepareCall` for each call of an agent run. Only what differs from the last body travels, each
     * way. An error ends the stream.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<callprep.v1.PrepareStreamRequest> prepareStream(
        io.grpc.stub.StreamObserver<callprep.v1.PrepareStreamResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getPrepareStreamMethod(), responseObserver);
    }

    /**
     * <pre>
     * Tells an adapter what to send for an application's request, and where. After a provider's
     * failure it is asked again, and says to send it shorter, to go to the next model, or to give up.
     * </pre>
     */
    default void adaptCall(callprep.v1.AdaptCallRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.AdaptCallResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getAdaptCallMethod(), responseObserver);
    }

    /**
     * <pre>
     * Turns a name such as `my-openai:fast` into a provider, a model, its settings and its limits.
     * </pre>
     */
    default void resolveModel(callprep.v1.ResolveModelRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.ResolveModelResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getResolveModelMethod(), responseObserver);
    }

    /**
     * <pre>
     * Lists the config's aliases and the catalog's models, a page at a time.
     * </pre>
     */
    default void listModels(callprep.v1.ListModelsRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.ListModelsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListModelsMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service CallprepService.
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public static abstract class CallprepServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return CallprepServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service CallprepService.
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public static final class CallprepServiceStub
      extends io.grpc.stub.AbstractAsyncStub<CallprepServiceStub> {
    private CallprepServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected CallprepServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new CallprepServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Prunes typed messages: the AI SDK's `pruneMessages()`, with provider rules and a token budget.
     * </pre>
     */
    public void pruneMessages(callprep.v1.PruneMessagesRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PruneMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getPruneMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Prunes JSON: an array of AI SDK messages, or a provider's request body.
     * </pre>
     */
    public void pruneJson(callprep.v1.PruneJsonRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PruneJsonResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getPruneJsonMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Prunes one agent run: each request brings the new messages, and may first go back to an earlier
     * point. Its answer says what changed. The outcome always equals that of a unary call with the
     * whole history, under the registry of that moment. An error ends the stream.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<callprep.v1.PruneStreamRequest> pruneStream(
        io.grpc.stub.StreamObserver<callprep.v1.PruneStreamResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getPruneStreamMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Turns a provider's request body into the one to send: the alias resolved, its settings and
     * instructions applied, and the history pruned, all under one revision of the config.
     * </pre>
     */
    public void prepareCall(callprep.v1.PrepareCallRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.PrepareCallResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getPrepareCallMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * `PrepareCall` for each call of an agent run. Only what differs from the last body travels, each
     * way. An error ends the stream.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<callprep.v1.PrepareStreamRequest> prepareStream(
        io.grpc.stub.StreamObserver<callprep.v1.PrepareStreamResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getPrepareStreamMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Tells an adapter what to send for an application's request, and where. After a provider's
     * failure it is asked again, and says to send it shorter, to go to the next model, or to give up.
     * </pre>
     */
    public void adaptCall(callprep.v1.AdaptCallRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.AdaptCallResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getAdaptCallMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Turns a name such as `my-openai:fast` into a provider, a model, its settings and its limits.
     * </pre>
     */
    public void resolveModel(callprep.v1.ResolveModelRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.ResolveModelResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getResolveModelMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Lists the config's aliases and the catalog's models, a page at a time.
     * </pre>
     */
    public void listModels(callprep.v1.ListModelsRequest request,
        io.grpc.stub.StreamObserver<callprep.v1.ListModelsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListModelsMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service CallprepService.
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public static final class CallprepServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<CallprepServiceBlockingV2Stub> {
    private CallprepServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected CallprepServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new CallprepServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Prunes typed messages: the AI SDK's `pruneMessages()`, with provider rules and a token budget.
     * </pre>
     */
    public callprep.v1.PruneMessagesResponse pruneMessages(callprep.v1.PruneMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getPruneMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Prunes JSON: an array of AI SDK messages, or a provider's request body.
     * </pre>
     */
    public callprep.v1.PruneJsonResponse pruneJson(callprep.v1.PruneJsonRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getPruneJsonMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Prunes one agent run: each request brings the new messages, and may first go back to an earlier
     * point. Its answer says what changed. The outcome always equals that of a unary call with the
     * whole history, under the registry of that moment. An error ends the stream.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<callprep.v1.PruneStreamRequest, callprep.v1.PruneStreamResponse>
        pruneStream() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getPruneStreamMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Turns a provider's request body into the one to send: the alias resolved, its settings and
     * instructions applied, and the history pruned, all under one revision of the config.
     * </pre>
     */
    public callprep.v1.PrepareCallResponse prepareCall(callprep.v1.PrepareCallRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getPrepareCallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * `PrepareCall` for each call of an agent run. Only what differs from the last body travels, each
     * way. An error ends the stream.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<callprep.v1.PrepareStreamRequest, callprep.v1.PrepareStreamResponse>
        prepareStream() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getPrepareStreamMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Tells an adapter what to send for an application's request, and where. After a provider's
     * failure it is asked again, and says to send it shorter, to go to the next model, or to give up.
     * </pre>
     */
    public callprep.v1.AdaptCallResponse adaptCall(callprep.v1.AdaptCallRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getAdaptCallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Turns a name such as `my-openai:fast` into a provider, a model, its settings and its limits.
     * </pre>
     */
    public callprep.v1.ResolveModelResponse resolveModel(callprep.v1.ResolveModelRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getResolveModelMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the config's aliases and the catalog's models, a page at a time.
     * </pre>
     */
    public callprep.v1.ListModelsResponse listModels(callprep.v1.ListModelsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListModelsMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service CallprepService.
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public static final class CallprepServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<CallprepServiceBlockingStub> {
    private CallprepServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected CallprepServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new CallprepServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Prunes typed messages: the AI SDK's `pruneMessages()`, with provider rules and a token budget.
     * </pre>
     */
    public callprep.v1.PruneMessagesResponse pruneMessages(callprep.v1.PruneMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getPruneMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Prunes JSON: an array of AI SDK messages, or a provider's request body.
     * </pre>
     */
    public callprep.v1.PruneJsonResponse pruneJson(callprep.v1.PruneJsonRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getPruneJsonMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Turns a provider's request body into the one to send: the alias resolved, its settings and
     * instructions applied, and the history pruned, all under one revision of the config.
     * </pre>
     */
    public callprep.v1.PrepareCallResponse prepareCall(callprep.v1.PrepareCallRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getPrepareCallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Tells an adapter what to send for an application's request, and where. After a provider's
     * failure it is asked again, and says to send it shorter, to go to the next model, or to give up.
     * </pre>
     */
    public callprep.v1.AdaptCallResponse adaptCall(callprep.v1.AdaptCallRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getAdaptCallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Turns a name such as `my-openai:fast` into a provider, a model, its settings and its limits.
     * </pre>
     */
    public callprep.v1.ResolveModelResponse resolveModel(callprep.v1.ResolveModelRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getResolveModelMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the config's aliases and the catalog's models, a page at a time.
     * </pre>
     */
    public callprep.v1.ListModelsResponse listModels(callprep.v1.ListModelsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListModelsMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service CallprepService.
   * <pre>
   * Prepares LLM calls. It never calls a model and never holds a key. Every call is safe to repeat.
   * </pre>
   */
  public static final class CallprepServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<CallprepServiceFutureStub> {
    private CallprepServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected CallprepServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new CallprepServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Prunes typed messages: the AI SDK's `pruneMessages()`, with provider rules and a token budget.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.PruneMessagesResponse> pruneMessages(
        callprep.v1.PruneMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getPruneMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Prunes JSON: an array of AI SDK messages, or a provider's request body.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.PruneJsonResponse> pruneJson(
        callprep.v1.PruneJsonRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getPruneJsonMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Turns a provider's request body into the one to send: the alias resolved, its settings and
     * instructions applied, and the history pruned, all under one revision of the config.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.PrepareCallResponse> prepareCall(
        callprep.v1.PrepareCallRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getPrepareCallMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Tells an adapter what to send for an application's request, and where. After a provider's
     * failure it is asked again, and says to send it shorter, to go to the next model, or to give up.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.AdaptCallResponse> adaptCall(
        callprep.v1.AdaptCallRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getAdaptCallMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Turns a name such as `my-openai:fast` into a provider, a model, its settings and its limits.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.ResolveModelResponse> resolveModel(
        callprep.v1.ResolveModelRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getResolveModelMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Lists the config's aliases and the catalog's models, a page at a time.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<callprep.v1.ListModelsResponse> listModels(
        callprep.v1.ListModelsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListModelsMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_PRUNE_MESSAGES = 0;
  private static final int METHODID_PRUNE_JSON = 1;
  private static final int METHODID_PREPARE_CALL = 2;
  private static final int METHODID_ADAPT_CALL = 3;
  private static final int METHODID_RESOLVE_MODEL = 4;
  private static final int METHODID_LIST_MODELS = 5;
  private static final int METHODID_PRUNE_STREAM = 6;
  private static final int METHODID_PREPARE_STREAM = 7;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_PRUNE_MESSAGES:
          serviceImpl.pruneMessages((callprep.v1.PruneMessagesRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.PruneMessagesResponse>) responseObserver);
          break;
        case METHODID_PRUNE_JSON:
          serviceImpl.pruneJson((callprep.v1.PruneJsonRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.PruneJsonResponse>) responseObserver);
          break;
        case METHODID_PREPARE_CALL:
          serviceImpl.prepareCall((callprep.v1.PrepareCallRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.PrepareCallResponse>) responseObserver);
          break;
        case METHODID_ADAPT_CALL:
          serviceImpl.adaptCall((callprep.v1.AdaptCallRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.AdaptCallResponse>) responseObserver);
          break;
        case METHODID_RESOLVE_MODEL:
          serviceImpl.resolveModel((callprep.v1.ResolveModelRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.ResolveModelResponse>) responseObserver);
          break;
        case METHODID_LIST_MODELS:
          serviceImpl.listModels((callprep.v1.ListModelsRequest) request,
              (io.grpc.stub.StreamObserver<callprep.v1.ListModelsResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_PRUNE_STREAM:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.pruneStream(
              (io.grpc.stub.StreamObserver<callprep.v1.PruneStreamResponse>) responseObserver);
        case METHODID_PREPARE_STREAM:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.prepareStream(
              (io.grpc.stub.StreamObserver<callprep.v1.PrepareStreamResponse>) responseObserver);
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getPruneMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.PruneMessagesRequest,
              callprep.v1.PruneMessagesResponse>(
                service, METHODID_PRUNE_MESSAGES)))
        .addMethod(
          getPruneJsonMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.PruneJsonRequest,
              callprep.v1.PruneJsonResponse>(
                service, METHODID_PRUNE_JSON)))
        .addMethod(
          getPruneStreamMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              callprep.v1.PruneStreamRequest,
              callprep.v1.PruneStreamResponse>(
                service, METHODID_PRUNE_STREAM)))
        .addMethod(
          getPrepareCallMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.PrepareCallRequest,
              callprep.v1.PrepareCallResponse>(
                service, METHODID_PREPARE_CALL)))
        .addMethod(
          getPrepareStreamMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              callprep.v1.PrepareStreamRequest,
              callprep.v1.PrepareStreamResponse>(
                service, METHODID_PREPARE_STREAM)))
        .addMethod(
          getAdaptCallMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.AdaptCallRequest,
              callprep.v1.AdaptCallResponse>(
                service, METHODID_ADAPT_CALL)))
        .addMethod(
          getResolveModelMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.ResolveModelRequest,
              callprep.v1.ResolveModelResponse>(
                service, METHODID_RESOLVE_MODEL)))
        .addMethod(
          getListModelsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              callprep.v1.ListModelsRequest,
              callprep.v1.ListModelsResponse>(
                service, METHODID_LIST_MODELS)))
        .build();
  }

  private static abstract class CallprepServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    CallprepServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return callprep.v1.Service.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("CallprepService");
    }
  }

  private static final class CallprepServiceFileDescriptorSupplier
      extends CallprepServiceBaseDescriptorSupplier {
    CallprepServiceFileDescriptorSupplier() {}
  }

  private static final class CallprepServiceMethodDescriptorSupplier
      extends CallprepServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    CallprepServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (CallprepServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new CallprepServiceFileDescriptorSupplier())
              .addMethod(getPruneMessagesMethod())
              .addMethod(getPruneJsonMethod())
              .addMethod(getPruneStreamMethod())
              .addMethod(getPrepareCallMethod())
              .addMethod(getPrepareStreamMethod())
              .addMethod(getAdaptCallMethod())
              .addMethod(getResolveModelMethod())
              .addMethod(getListModelsMethod())
              .build();
        }
      }
    }
    return result;
  }
}
