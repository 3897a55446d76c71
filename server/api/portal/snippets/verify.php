<?php
// $body is the request's raw bytes: file_get_contents('php://input').
function verify(string $secret, array $headers, string $body): bool
{
    $headers = array_change_key_case($headers);
    $sent = $headers['webhook-timestamp'] ?? '';
    if (abs(time() - (int) $sent) > 300) {
        return false;
    }

    $key = str_starts_with($secret, 'whsec_') ? base64_decode(substr($secret, 6)) : $secret;
    $signed = ($headers['webhook-id'] ?? '') . ".$sent.$body";
    $expected = 'v1,' . base64_encode(hash_hmac('sha256', $signed, $key, true));
    $given = explode(' ', $headers['webhook-signature'] ?? '');
    return array_filter($given, fn ($one) => hash_equals($expected, $one)) !== [];
}
