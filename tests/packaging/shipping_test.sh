# A vendor follows the guides word for word, up to an upgrade and a rollback under load.
source "$(dirname "$0")/common.sh"

for component in host sdk portable; do
  cmake --install "$build_dir" --component $component --prefix tenon >/dev/null
done
PATH=$work/tenon/bin:$PATH
export CMAKE_GENERATOR=Ninja
expect 'ran on conv 1.0.0' follow convolution-backend.md 'Build and check it' 'Run it with no compiler'

expect ' 0 failed' follow shipping-a-backend.md 'Check each commit' 'A Debian package'
expect '^tenon \(>= [0-9]' dpkg-deb --field dist/tenon-plugin-acme_0.1.0_*.deb Depends
dpkg-deb --extract dist/tenon-plugin-acme_*.deb root
export site=$work/root/usr/lib/tenon/plugins server
expect '"sha256"' cat "$site/acme-0.1.0/acme.json"

demo=$work/tenon/share/tenon/demo
cat >deploy.json <<END
{"plugin_dirs": ["$site"], "use": ["acme"], "cache_dir": "cache", "probe_timeout_ms": 60000,
 "models": {"digits": {"path": "$demo/digits.onnx"}}}
END
touch serve.log load.log
tenon serve --config deploy.json --listen 127.0.0.1:0 2>serve.log &
server=$!
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT

# wait_for COUNT PATTERN FILE
wait_for() {
  for _ in {1..2400}; do
    (($(grep -cE "$2" "$3") < $1)) || return 0
    sleep 0.05
  done
  cat serve.log "$3" >&2
  return 1
}
wait_for 1 'listening on' serve.log
python3 "$source_dir/tests/packaging/load.py" "$(grep -oE 'http://[0-9.:]+' serve.log | head -n 1)" \
  "$demo/request.json" >load.log &
load=$!
wait_for 1 'acme 0.1.0' load.log

follow shipping-a-backend.md 'Upgrade under load' >/dev/null
wait_for 1 'acme 0.2.0' load.log

# A release that answers wrongly never serves.
sed -i 's/a\[i\] + b\[i\]/a[i] - b[i]/' acme/acme.cpp
sed -i 's/"0.2.0"/"0.3.0"/' acme/acme.json
cmake --build acme/build >/dev/null
cmake --install acme/build --prefix root/usr >/dev/null
kill -HUP $server
wait_for 2 'reload done' serve.log
expect 'refused' cat serve.log
rm -r "$site/acme-0.3.0"

follow shipping-a-backend.md 'Roll back'
wait_for 2 'acme 0.1.0' load.log
kill $load
wait $load
expect '^acme 0.1.0,acme 0.2.0,acme 0.1.0,[0-9]+ right answers$' paste -sd, load.log
