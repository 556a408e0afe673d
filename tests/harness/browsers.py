"""Headless Chromium and Firefox, behind the same few calls. Neither can resolve a name."""
import contextlib
import json
import socket
import subprocess

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.remote.command import Command

from harness.processes import running, wait_for

WIDTH, HEIGHT = 1280, 1000


class Chromium:
    def __init__(self, driver):
        self.driver = driver
        self.visit, self.back, self.reload = driver.get, driver.back, driver.refresh
        self.run, self.run_async = driver.execute_script, driver.execute_async_script

    def act(self, *sources):
        self.driver.execute(Command.W3C_ACTIONS, {"actions": sources})

    def complaints(self):
        return self.driver.get_log("browser")

    @contextlib.contextmanager
    def as_phone(self):
        screen = {"width": 390, "height": 844, "deviceScaleFactor": 2, "mobile": True}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        yield
        self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    for argument in ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                     "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
                     "--remote-debugging-pipe", f"--window-size={WIDTH},{HEIGHT}"]:
        options.add_argument(argument)
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield Chromium(driver)


class Firefox:
    """Debian has no geckodriver, so this speaks Firefox's own protocol, Marionette."""

    def __init__(self, connection):
        self.connection, self.replies = connection, connection.makefile("rb")
        self._receive()
        self._call("NewSession")

    def _receive(self):
        length = b""
        while (byte := self.replies.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self.replies.read(int(length)))

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.connection.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def visit(self, url):
        self._call("Navigate", url=url)

    def back(self):
        self._call("Back")

    def reload(self):
        self._call("Refresh")

    def run(self, script, *arguments):
        return self._call("ExecuteScript", script=script, args=arguments)

    def run_async(self, script, *arguments):
        return self._call("ExecuteAsyncScript", script=script, args=arguments)

    def act(self, *sources):
        self._call("PerformActions", actions=sources)

    def complaints(self):
        """Marionette has no access to the console."""
        return []


FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


@contextlib.contextmanager
def firefox(profile):
    """`profile` is an empty directory."""
    (profile / "user.js").write_text("".join(
        f'user_pref("{name}", {json.dumps(value)});\n'
        for name, value in FIREFOX_PREFERENCES.items()))
    port = profile / "MarionetteActivePort"
    command = ["env", f"HOME={profile}", f"MOZ_HEADLESS_WIDTH={WIDTH}",
               f"MOZ_HEADLESS_HEIGHT={HEIGHT}", "firefox-esr", "--headless", "--marionette",
               "--no-remote", "--profile", profile, "about:blank"]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: port.exists() and port.read_text(), "Firefox to listen")
        with socket.create_connection(("127.0.0.1", int(port.read_text()))) as connection:
            yield Firefox(connection)
