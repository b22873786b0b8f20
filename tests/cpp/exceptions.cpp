// Where each exception goes. None may unwind into the library.
#include "support.hpp"

namespace {

/// Throws from the callback that it is named after.
struct Thrower : Handler {
    std::string where;
    explicit Thrower(std::string where) : where(std::move(where)) { at("constructor"); }

    void at(const char *callback) const {
        if (where == callback) throw std::runtime_error(where);
    }
    void on_added(Context) override { at("on_added"); }
    void on_active(Context) override { at("on_active"); }
    void on_read(Context ctx, std::string_view data) override { at("on_read"), ctx.write(data); }
    void on_read_complete(Context) override { at("on_read_complete"); }
    void on_user_event(Context, int, std::string_view) override { at("on_user_event"); }
    void on_input_shutdown(Context ctx) override { at("on_input_shutdown"), ctx.close(); }
    void on_inactive(Context, const Error *) override { at("on_inactive"); }
    void on_unregistered(Context) override { at("on_unregistered"); }
    void on_removed(Context) override { at("on_removed"); }
};

template <class Exception> Error error_event_of(Exception exception) {
    std::vector<Error> errors;
    EmbeddedChannel embedded(Pipeline()
                                 .add("throw", [&](Context, std::string_view) { throw exception; })
                                 .template add<ErrorLog>("errors", std::ref(errors)));
    embedded.feed("x");
    CHECK(!embedded.is_closed());
    REQUIRE(errors.size() == 1);
    return errors[0];
}

} // namespace

TEST_CASE("an exception that nobody consumes closes the channel, as its cause") {
    for (const std::string where : {"constructor", "on_added", "on_active", "on_read", "on_read_complete",
                                    "on_user_event", "on_input_shutdown"}) {
        CAPTURE(where);
        EmbeddedChannel embedded(Pipeline().add<Thrower>("throw", where));
        embedded.feed("x");
        embedded.channel().context().fire_user_event(1);
        embedded.end_input();
        embedded.advance(1min);
        CHECK(embedded.is_closed());
        const Error cause = embedded.close_cause().value();
        CHECK(cause.code() == Errc::handler);
        CHECK(cause.what() == where);
    }
}

TEST_CASE("a handler that could not be set up lets nothing past, even if the error is consumed") {
    for (const auto *where : {"constructor", "on_added"}) {
        std::vector<Error> errors;
        EmbeddedChannel embedded(
            Pipeline().add<Thrower>("throw", where).add<ErrorLog>("errors", std::ref(errors)));
        embedded.feed("secret");
        embedded.advance(1min);
        CHECK(errors.size() == 1);
        CHECK(embedded.is_closed());
        CHECK(!embedded.read_inbound());
        CHECK(embedded.read_output() == "");
    }
}

TEST_CASE("a handler that could not be set up fails its connect, and no other") {
    Inbox inbox;
    Group group(1);
    const Server server = listen(any_port, Pipeline(), group);
    const auto report = [&](const Error *error) { inbox.put(error ? error->what() : "ok"); };
    const auto connected = [&](Channel channel, const Error *error) { report(error), channel.close(); };
    const auto options = ConnectOptions().on_connect(connected).on_closed(report);
    for (const std::string where : {"constructor", "on_added", "ok"}) {
        connect(server.address(), Pipeline().add<Thrower>("throw", where), group, options);
        CHECK(Log{inbox.take(), inbox.take()} == Log{where, where});
    }
    group.shutdown();
    group.await();
}

TEST_CASE("an exception from a closed channel's callback is uncaught") {
    const Uncaught uncaught;
    for (const auto *where : {"on_inactive", "on_unregistered", "on_removed"}) {
        EmbeddedChannel(Pipeline().add<Thrower>("throw", where)).end_input();
        CHECK(Uncaught::inbox.take() == where);
    }
}

TEST_CASE("an error event keeps the exception's status, errno and message") {
    const Error own = error_event_of(Error(Errc::frame_corrupt, "bad tag", EPROTO));
    CHECK(own.code() == Errc::frame_corrupt);
    CHECK(own.os_error() == std::errc::protocol_error);
    CHECK(own.what() == "bad tag"s);
    CHECK(error_event_of(std::system_error(ENOENT, std::system_category())).os_error().value() == ENOENT);
    CHECK(!error_event_of(std::future_error(std::future_errc::no_state)).os_error());
    CHECK(error_event_of(std::bad_alloc()).what() == "std::bad_alloc"s);
    CHECK(error_event_of(42).code() == Errc::handler);
}

TEST_CASE("an exception from on_error goes to the next handler") {
    struct Rethrower : Handler {
        void on_read(Context, std::string_view) override { throw std::runtime_error("first"); }
        void on_error(Context, const Error &error) override {
            throw std::runtime_error(error.what() + ", second"s);
        }
    };
    EmbeddedChannel embedded(Pipeline().add<Rethrower>("throw"));
    embedded.feed("x");
    embedded.advance(1min);
    CHECK(embedded.close_cause().value().what() == "first, second"s);
}

TEST_CASE("a decoder's exception closes the channel even if it is consumed") {
    struct Decoder : Handler {
        std::size_t on_decode(Context, std::string_view, std::size_t) override {
            throw Error(Errc::frame_corrupt, "bad");
        }
    };
    std::vector<Error> errors;
    EmbeddedChannel embedded(Pipeline().add<Decoder>("decode").add<ErrorLog>("errors", std::ref(errors)));
    embedded.feed("x");
    embedded.advance(1min);
    CHECK(errors.size() == 1);
    CHECK(embedded.is_closed());
    CHECK(embedded.close_cause().value().code() == Errc::frame_corrupt);
}

TEST_CASE("an encoder's exception is one error event, and a failure behind it goes to the writer") {
    struct Encoder : Handler {
        bool on_write(Context ctx, std::string_view data) override {
            if (data == "bad") throw std::runtime_error("cannot encode");
            return ctx.write(data);
        }
    };
    std::vector<Error> errors;
    Log results;
    EmbeddedChannel embedded(Pipeline()
                                 .add_length_prepender("length", PrependerOptions().width(1))
                                 .add<Encoder>("encode")
                                 .add("echo",
                                      [&](Context ctx, std::string_view data) {
                                          try {
                                              results.push_back(ctx.write(data) ? "true" : "false");
                                          } catch (const Error &error) {
                                              results.push_back(outcome(&error));
                                          }
                                      })
                                 .add<ErrorLog>("errors", std::ref(errors)));
    embedded.feed("bad"), embedded.feed(std::string(256, 'x')), embedded.feed("ok");
    CHECK(results == Log{"false", "NETREEL_ERR_FRAME_TOO_LONG", "true"});
    REQUIRE(errors.size() == 1);
    CHECK(errors[0].what() == "cannot encode"s);
    CHECK(embedded.read_output() == "\2ok");
}

TEST_CASE("an exception from a context's timer or completion is the channel's error event") {
    std::vector<Error> errors;
    EmbeddedChannel embedded(
        Pipeline()
            .add("set",
                 [](Context ctx, std::string_view data) {
                     ctx.write(data, [](const Error *) { throw std::runtime_error("completion"); });
                     ctx.schedule(1s, [] { throw std::runtime_error("timer"); });
                 })
            .add<ErrorLog>("errors", std::ref(errors)));
    embedded.feed("x");
    embedded.advance(1s);
    REQUIRE(errors.size() == 2);
    CHECK(errors[0].what() == "completion"s);
    CHECK(errors[1].what() == "timer"s);
}

TEST_CASE("an exception with no channel is uncaught, and the loop and the pool go on") {
    const Uncaught uncaught;
    const auto fail = [] { throw std::runtime_error("lost"); };
    Inbox inbox;
    Pool pool(1);
    Group group(1);
    group.next().execute(fail);
    group.next().schedule(0s, fail);
    pool.submit(fail);
    for (int count = 0; count < 3; count++) CHECK(Uncaught::inbox.take() == "lost");
    pool.submit([&] { group.next().execute([&] { inbox.put("alive"); }); });
    CHECK(inbox.take() == "alive");
}

TEST_CASE("a failed call throws a std::system_error that names the cause") {
    Group group(1);
    const Server server = listen(any_port, Pipeline(), group);
    const Error in_use = error_of([&] { return listen(server.address(), Pipeline(), group); });
    CHECK(in_use.code() == Errc::io);
    CHECK(in_use.os_error() == std::errc::address_in_use);
    CHECK(std::string(in_use.what()).find(server.address()) != std::string::npos);
    CHECK_THROWS_AS(static_cast<void>(listen("nonsense", Pipeline(), group)), std::system_error);
    CHECK(error_of([&] { return listen("127.0.0.1:0\0x"sv, Pipeline(), group); }).code() ==
          Errc::invalid_argument);
}
