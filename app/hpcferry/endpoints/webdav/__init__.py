"""WebDAV servers as sites: plain servers, Nextcloud and dCache."""
