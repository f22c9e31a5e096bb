<?xml version="1.0"?>
<!DOCTYPE Configure PUBLIC "-//Jetty//Configure//EN" "https://jetty.org/configure_10_0.dtd">
<!-- Iceberg's own REST catalog server, which its launcher would put on all interfaces. Give it port, database, warehouse and s3. -->
<Configure id="server" class="org.eclipse.jetty.server.Server">
  <Call name="addConnector"><Arg>
    <New class="org.eclipse.jetty.server.ServerConnector">
      <Arg><Ref refid="server"/></Arg>
      <Set name="host">127.0.0.1</Set>
      <Set name="port"><Property name="port"/></Set>
    </New>
  </Arg></Call>
  <New id="catalog" class="org.apache.iceberg.jdbc.JdbcCatalog">
    <Call name="initialize">
      <Arg>rest</Arg>
      <Arg><Map>
        <Entry><Item>uri</Item><Item>jdbc:sqlite:<Property name="database"/></Item></Entry>
        <Entry><Item>clients</Item><Item>1</Item></Entry>
        <Entry><Item>warehouse</Item><Item><Property name="warehouse"/></Item></Entry>
        <Entry><Item>io-impl</Item><Item>org.apache.iceberg.aws.s3.S3FileIO</Item></Entry>
        <Entry><Item>s3.endpoint</Item><Item><Property name="s3"/></Item></Entry>
        <Entry><Item>s3.path-style-access</Item><Item>true</Item></Entry>
      </Map></Arg>
    </Call>
  </New>
  <Set name="handler">
    <New class="org.eclipse.jetty.ee10.servlet.ServletContextHandler">
      <Call name="addServlet">
        <Arg>
          <New class="org.apache.iceberg.rest.RESTCatalogServlet">
            <Arg><New class="org.apache.iceberg.rest.RESTCatalogAdapter"><Arg><Ref refid="catalog"/></Arg></New></Arg>
          </New>
        </Arg>
        <Arg>/*</Arg>
      </Call>
    </New>
  </Set>
</Configure>
