#!/bin/sh
# Installs the service, its user and the `riverlens` command for a checkout in /opt/riverlens. Run it as root.
# With a folder, it installs into the system that is mounted there.
set -eu
here=$(dirname "$0") root=${1:-}
[ -x "$root/opt/riverlens/.venv/bin/riverlens" ] || {
    echo "There is no /opt/riverlens/.venv. Put the checkout in /opt/riverlens, and run 'make install' there." >&2
    exit 2
}
interpreter=$(readlink -m "$root/opt/riverlens/.venv/bin/python")
case $interpreter in /home/* | /root/*)
    echo "The service cannot read home directories, and .venv uses $interpreter. Delete .venv, and run make with PYTHON set to a system-wide interpreter." >&2
    exit 2
esac
install -D -m 644 "$here/riverlens.service" "$root/etc/systemd/system/riverlens.service"
install -D -m 644 "$here/riverlens.sysusers" "$root/etc/sysusers.d/riverlens.conf"
install -D -m 755 "$here/riverlens.sh" "$root/usr/local/bin/riverlens"
[ -e "$root/etc/riverlens/secrets.env" ] || install -D -m 600 "$here/secrets.example" "$root/etc/riverlens/secrets.env"
systemd-sysusers ${root:+"--root=$root"} riverlens.conf
[ -n "$root" ] || systemctl daemon-reload
