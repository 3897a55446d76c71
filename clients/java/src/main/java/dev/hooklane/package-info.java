/**
 * A client for Hooklane, a webhook delivery service. Start with {@link dev.hooklane.Client}. The
 * generated messages are in {@code dev.hooklane.v1}.
 */
package dev.hooklane;
