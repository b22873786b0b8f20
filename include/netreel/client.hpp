// Channels that the program opens itself: connections and UDP sockets.
#pragma once

#include "group.hpp"
#include "pipeline.hpp"

namespace netreel {

/// A parameter that takes the loop for a new channel, or a group whose chooser picks one.
class Placement {
  public:
    Placement(Loop loop) noexcept : loop_(loop.native()) {}
    Placement(const Group &group) noexcept : group_(group.native()) {}

    template <class Options> Options apply(Options options) const noexcept {
        options.event_loop = loop_;
        options.group = group_;
        return options;
    }

  private:
    netreel_loop loop_{};
    netreel_group group_{};
};

/// `netreel_connect_options` has the meanings and defaults.
class ConnectOptions : public detail::Options<ConnectOptions, netreel_connect_options> {
  public:
    ConnectOptions &channel(const ChannelOptions &options) {
        return set(&C::channel, &keep(options).native());
    }
    ConnectOptions &timeout(Duration time) { return set(&C::timeout_ns, time.nonzero_ns()); }
    ConnectOptions &channel_user(void *pointer) { return set(&C::channel_user, pointer); }

    /// Runs once, on the loop, with null on success. If the socket fails, no handler is ever made.
    /// An exception from the constructor or `on_added` of a handler that is not pooled is a failure too.
    ConnectOptions &on_connect(std::function<void(Channel, const Error *)> callback) {
        return callbacks_.on_connect = std::move(callback), *this;
    }
    /// Runs once, on the loop, when the channel has ended or the connect has failed. The cause is
    /// null after an orderly close. Unlike `Channel::on_closed`, it cannot come too late.
    ConnectOptions &on_closed(std::function<void(const Error *cause)> callback) {
        return callbacks_.on_closed = std::move(callback), *this;
    }

  private:
    friend struct detail::Start;

    struct Callbacks {
        std::function<void(Channel, const Error *)> on_connect;
        std::function<void(const Error *)> on_closed;
    };

    template <class Function, class Target>
    netreel_channel start(Function connect, Target target, const Pipeline &pipeline, Placement on) const {
        const bool is_watched = callbacks_.on_connect || callbacks_.on_closed;
        C options = on.apply(native());
        options.on_connect = is_watched ? connected : nullptr;
        netreel_channel channel{};
        detail::hand_over(is_watched ? std::make_unique<Callbacks>(callbacks_) : nullptr, [&](void *user) {
            options.user = user;
            return detail::checked(connect(target, pipeline.native(), &options, &channel));
        });
        return channel;
    }

    static void connected(netreel_channel channel, const netreel_error *error, void *user) noexcept {
        const std::unique_ptr<Callbacks> callbacks(static_cast<Callbacks *>(user));
        auto &[on_connect, on_closed] = *callbacks;
        const auto tell = [error](const auto &callback, auto... arguments) {
            if (!callback) return;
            detail::guard([&] {
                detail::with_error(error, [&](const Error *failure) { callback(arguments..., failure); });
            });
        };
        if (error) {
            tell(on_connect, Channel(channel));
            return tell(on_closed);
        }
        const netreel_context ctx = netreel_channel_context(channel);
        if (on_closed)
            detail::guard(ctx, [&] { Channel(channel).on_closed(std::move(callbacks->on_closed)); });
        const std::optional<Error> failure = detail::setup_failure.of(channel);
        const Error *thrown = failure ? &*failure : nullptr;
        if (on_connect) detail::guard(ctx, [&] { callbacks->on_connect(Channel(channel), thrown); });
    }

    Callbacks callbacks_;
};

/// Starts connecting and returns at once. Calls on the channel wait for it, and `abort` cancels.
inline Channel connect(const Text &address, const Pipeline &pipeline, Placement on,
                       const ConnectOptions &options = {}) {
    return Channel(detail::Start::with(options, netreel_connect, address.c_str(), pipeline, on));
}

/// The same for a stream socket that is already connected. Unless it throws, the library owns `fd`.
inline Channel connect_descriptor(int fd, const Pipeline &pipeline, Placement on,
                                  const ConnectOptions &options = {}) {
    return Channel(detail::Start::with(options, netreel_connect_descriptor, fd, pipeline, on));
}

/// `netreel_udp_options` has the meanings and defaults.
class UdpOptions : public detail::Options<UdpOptions, netreel_udp_options> {
  public:
    UdpOptions &remote_address(const Text &address) { return set_text(&C::remote_address, address); }
    UdpOptions &channel(const ChannelOptions &options) { return set(&C::channel, &keep(options).native()); }
    UdpOptions &channel_user(void *pointer) { return set(&C::channel_user, pointer); }
    UdpOptions &reuse_port(bool on = true) { return set(&C::reuse_port, on); }
    UdpOptions &broadcast(bool on = true) { return set(&C::broadcast, on); }
    UdpOptions &ipv6_only(bool on = true) { return set(&C::ipv6_only, on); }
};

/// Opens a UDP channel bound to `address`, which may be null if there is a `remote_address`.
inline Channel udp_open(const Text &address, const Pipeline &pipeline, Placement on,
                        const UdpOptions &options = {}) {
    const netreel_udp_options placed = on.apply(options.native());
    return Channel(
        detail::get<netreel_channel>(netreel_udp_open, address.c_str(), pipeline.native(), &placed));
}

} // namespace netreel
