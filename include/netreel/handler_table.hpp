// Turns a handler's class into a table of C callbacks.
#pragma once

#include <tuple>
#include <typeinfo>

#include "handler.hpp"

namespace netreel::detail {

/// The shared pointer has the constructor's arguments, and each channel gets a `T` of its own.
template <class T, class Arguments> struct PerChannel {
    using Type = T;
    using Shared = Arguments;

    static T *create(void *shared) {
        return std::apply([](auto &...arguments) { return new T(arguments...); },
                          *static_cast<const Shared *>(shared));
    }
    static void dispose(T *handler) noexcept { delete handler; }
};

/// All channels use one `T`.
template <class T> struct OneForAll {
    using Type = T;
    using Shared = std::shared_ptr<T>;

    static T *create(void *shared) noexcept { return static_cast<Shared *>(shared)->get(); }
    static void dispose(T *) noexcept {}
};

/// A member that a class does not declare still has `Handler` in its pointer's type.
template <class Function, class Class> constexpr bool overridden(Function Class::*) noexcept {
    return !std::is_same_v<Class, Handler>;
}

/// Why the last channel on this thread whose handler could not be set up is closing. A connect's
/// `on_connect` follows at once, before the library has made the exception the channel's cause.
struct SetupFailure {
    std::uint64_t channel = 0;
    std::optional<Error> error;

    /// Inside a catch block. A channel's first failure stands.
    void record(netreel_channel failed) noexcept {
        if (channel == failed.id) return;
        with_current_exception([&](const netreel_error &thrown) {
            guard([&] { error = Error(thrown), channel = failed.id; });
        });
    }

    std::optional<Error> of(netreel_channel asked) const noexcept {
        return channel == asked.id ? error : std::nullopt;
    }
};

inline thread_local SetupFailure setup_failure;

/// A channel's `user` is its handler, or null if that could not be made. The channel is then
/// closing, so its input is dropped, while errors and the close itself pass by.
template <class Storage> class HandlerTable {
    using T = typename Storage::Type;
    static_assert(std::is_convertible_v<T *, Handler *>,
                  "a handler's class derives publicly from netreel::Handler");
    static_assert(!(overridden(&T::on_read) && overridden(&T::on_decode)),
                  "a handler has on_read or on_decode, not both");

  public:
    static netreel_handler make() noexcept {
        auto table = sized<netreel_handler>();
        table.max_frame_bytes = T::max_frame_bytes;
        table.on_added = added;
        table.on_removed = removed;
        table.on_release = destroy<typename Storage::Shared>;
        if constexpr (overridden(&T::on_read)) table.on_read = read;
        if constexpr (overridden(&T::on_decode)) table.on_decode = decode;
        if constexpr (overridden(&T::on_write)) table.on_write = write;
        if constexpr (overridden(&T::on_error)) table.on_error = error;
        if constexpr (overridden(&T::on_inactive)) table.on_inactive = inactive;
        if constexpr (overridden(&T::on_unregistered)) table.on_unregistered = unregistered;
        if constexpr (overridden(&T::on_user_event)) table.on_user_event = user_event;
        if constexpr (overridden(&T::on_writability_changed))
            table.on_writability_changed = writability_changed;

            // A macro, because a pointer to a virtual member would dispatch at run time.
#define NETREEL_FORWARD(callback, without_handler)                                                           \
    if constexpr (overridden(&T::callback)) {                                                                \
        table.callback = [](netreel_context ctx, void *user) noexcept {                                      \
            if (!user) return static_cast<void>(without_handler(ctx));                                       \
            guard(ctx, [&] { self(user).T::callback(Context(ctx)); });                                       \
        };                                                                                                   \
    }
        NETREEL_FORWARD(on_registered, drop)
        NETREEL_FORWARD(on_active, drop)
        NETREEL_FORWARD(on_read_complete, drop)
        NETREEL_FORWARD(on_input_shutdown, netreel_fire_input_shutdown)
        NETREEL_FORWARD(on_shutdown, netreel_fire_shutdown)
        NETREEL_FORWARD(on_flush, netreel_flush)
        NETREEL_FORWARD(on_shutdown_output, netreel_shutdown_output)
        NETREEL_FORWARD(on_close, netreel_close)
#undef NETREEL_FORWARD
        return table;
    }

  private:
    static T &self(void *user) noexcept { return *static_cast<T *>(user); }
    static void drop(netreel_context) noexcept {}

    static void *added(netreel_context ctx, void *shared) noexcept {
        T *handler = nullptr;
        try {
            handler = Storage::create(shared);
            handler->T::on_added(Context(ctx));
        } catch (...) {
            setup_failure.record(netreel_context_channel(ctx));
            raise_current(ctx);
            netreel_close(ctx);
        }
        return handler;
    }

    // From here to `inactive` the channel is past taking an error, so exceptions are uncaught.
    static void removed(netreel_context ctx, void *user) noexcept {
        if (!user) return;
        guard([&] { self(user).T::on_removed(Context(ctx)); });
        Storage::dispose(&self(user));
    }

    static void unregistered(netreel_context ctx, void *user) noexcept {
        if (!user) return static_cast<void>(netreel_fire_unregistered(ctx));
        guard([&] { self(user).T::on_unregistered(Context(ctx)); });
    }

    static void inactive(netreel_context ctx, const netreel_error *error, void *user) noexcept {
        if (!user) return static_cast<void>(netreel_fire_inactive(ctx));
        guard([&] {
            with_error(error, [&](const Error *cause) { self(user).T::on_inactive(Context(ctx), cause); });
        });
    }

    static void read(netreel_context ctx, const std::uint8_t *data, std::size_t len, void *user) noexcept {
        if (user) guard(ctx, [&] { self(user).T::on_read(Context(ctx), view(data, len)); });
    }

    static std::size_t decode(netreel_context ctx, const std::uint8_t *data, std::size_t len,
                              std::size_t seen, void *user) noexcept {
        std::size_t consumed = 0;
        if (user)
            guard(ctx, [&] { consumed = self(user).T::on_decode(Context(ctx), view(data, len), seen); });
        return consumed;
    }

    static void user_event(netreel_context ctx, std::int32_t code, const std::uint8_t *data, std::size_t len,
                           void *user) noexcept {
        if (user) guard(ctx, [&] { self(user).T::on_user_event(Context(ctx), code, view(data, len)); });
    }

    static void writability_changed(netreel_context ctx, bool is_writable, void *user) noexcept {
        if (user) guard(ctx, [&] { self(user).T::on_writability_changed(Context(ctx), is_writable); });
    }

    static void error(netreel_context ctx, const netreel_error *failure, void *user) noexcept {
        if (!user) return static_cast<void>(netreel_fire_error(ctx, failure));
        try {
            self(user).T::on_error(Context(ctx), Error(*failure));
        } catch (...) {
            // Raising would come straight back here.
            raise_current(ctx, netreel_fire_error);
        }
    }

    static netreel_status write(netreel_context ctx, const std::uint8_t *data, std::size_t len,
                                void *user) noexcept {
        if (!user) return NETREEL_ERR_CLOSED;
        netreel_status status = NETREEL_ERR_HANDLER;
        try {
            if (self(user).T::on_write(Context(ctx), view(data, len))) return NETREEL_OK;
            status = netreel_last_error()->status;
            return means_gone(status) ? status : NETREEL_ERR_CLOSED;
        } catch (...) {
            with_current_exception([&](const netreel_error &thrown) {
                // The failure of a write further on goes back to the writer, as it does in C.
                const netreel_error *last = netreel_last_error();
                if (!means_gone(thrown.status) && thrown.status == last->status &&
                    std::strcmp(thrown.message, last->message) == 0) {
                    status = thrown.status;
                }
            });
            if (status == NETREEL_ERR_HANDLER) raise_current(ctx);
            return status;
        }
    }
};

/// A lambda keeps nothing for each channel, so it needs no `on_added`.
template <class OnRead> netreel_handler lambda_table() noexcept {
    static_assert(std::is_invocable_v<const OnRead &, Context, std::string_view>,
                  "a lambda handler takes (netreel::Context, std::string_view). All channels share it, so it "
                  "cannot be mutable: keep a channel's state in a netreel::Handler");
    auto table = sized<netreel_handler>();
    table.on_read = [](netreel_context ctx, const std::uint8_t *data, std::size_t len, void *user) noexcept {
        guard(ctx, [&] { (*static_cast<const OnRead *>(user))(Context(ctx), view(data, len)); });
    };
    table.on_release = destroy<OnRead>;
    return table;
}

/// A table, and the shared pointer that goes with it.
template <class Shared> struct Recipe {
    netreel_handler table;
    std::unique_ptr<Shared> shared;
};

template <class T, class... Arguments> auto per_channel(Arguments &&...arguments) {
    using Tuple = decltype(std::make_tuple(std::forward<Arguments>(arguments)...));
    return Recipe<Tuple>{HandlerTable<PerChannel<T, Tuple>>::make(),
                         std::make_unique<Tuple>(std::make_tuple(std::forward<Arguments>(arguments)...))};
}

template <class OnRead> Recipe<OnRead> for_all(OnRead on_read) {
    return {lambda_table<OnRead>(), std::make_unique<OnRead>(std::move(on_read))};
}

template <class T> Recipe<std::shared_ptr<T>> for_all(std::shared_ptr<T> handler) {
    const T *object = handler.get();
    if (!object) throw Error(Errc::invalid_argument, "the shared handler is null");
#ifdef __cpp_rtti
    if (typeid(*object) != typeid(T)) {
        throw Error(Errc::invalid_argument,
                    "a shared handler's pointer must have the object's own class, not a base");
    }
#endif
    return {HandlerTable<OneForAll<T>>::make(), std::make_unique<std::shared_ptr<T>>(std::move(handler))};
}

} // namespace netreel::detail
